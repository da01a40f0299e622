"""A saved model, as the commands see it."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._base.text import counted, listed, position_names
from .._estimators.base import model_of, parts_of, steps_of
from .._estimators.ensemble.adapting import describe_adaptation
from .._estimators.ensemble.relevance import column_weights, describe_weights
from .._estimators.preprocessing.table_encoder import TableEncoder
from .._files.model_file import Stored, read
from .._model.seen import GROUP_ROWS, HeldOut, Seen
from .._tables.h5ad import are_h5ad
from .._tables.new_rows import NewRows, Schema, read_new_rows
from .._tables.single_cells import read_new_cells
from .options import reading_options

_KEY = "table"  # in the model file's metadata
_COVERAGE = 0.9  # of the sets that `info` describes


@dataclass(frozen=True)
class Origin:
    """What `kerneldg fit` records of the training table."""

    label: str
    domain: str | None
    columns: list[str]
    named: bool
    missing: list[str]
    class_rows: dict[str, int]
    domain_rows: dict[str, int]
    weight: str | None = None
    layer: str | None = None  # of an h5ad file
    obsm: str | None = None
    markers: dict[str, str] = field(default_factory=dict)  # by detector, from an FCS file
    compensate: bool = False

    def with_domains_numbered(self) -> Self:
        """From 0, in the order of their names, as a saved estimator's `domains_` are."""
        counts = self.domain_rows.values()
        return replace(self, domain_rows={str(i): count for i, count in enumerate(counts)})

    def to_metadata(self) -> dict[str, Any]:
        return {_KEY: asdict(self)}

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> Self | None:
        """None for a model that was saved from Python."""
        try:
            recorded = metadata[_KEY]
            return cls(**{f.name: recorded[f.name] for f in fields(cls) if f.name in recorded})
        except (KeyError, TypeError):
            return None


def _counts(rows: dict[str, int], most: int = 12) -> str:
    shown = ", ".join(f"{name} ({count:,})" for name, count in list(rows.items())[:most])
    return shown.replace("\n", " ") + (
        f" and {len(rows) - most:,} more" if len(rows) > most else ""
    )


def _coverage(held_out: dict[str, Any], seen: Seen) -> str:
    if seen.without_ids:
        return "none, as the model was fitted without domain ids"
    if seen.held_out.cutoff(_COVERAGE) == -np.inf:
        return "hold everything, as too few rows could be held out"
    if not held_out["domains"]:
        found = f"coverage by site is unknown, as none had {GROUP_ROWS} held-out rows"
        return f"{found}\n{'':<12}at a new site {_COVERAGE:.0%} is an estimate, not a guarantee"
    lowest, median, highest = (f"{held_out[key]:.0%}" for key in ("lowest", "median", "highest"))
    spread = f"lowest {lowest}, median {median}, highest {highest}"
    found = f"coverage of {counted(held_out['domains'], 'held-out site')}: {spread}"
    caveat = "at a new site that is an estimate, not a guarantee"
    if not held_out["whole_domains"]:
        found = f"coverage: {median if lowest == highest else spread}"
        caveat = "no site could be held out, so rows or subjects were; expect less at a new site"
    return f"{found}\n{'':<12}{caveat}"


def _class_coverage(own: HeldOut) -> float:
    """The share of a class's held-out rows that reach its cutoff; all, if it has none."""
    if (cutoff := own.cutoff(_COVERAGE)) == -np.inf or not own.n_rows:
        return 1.0
    if cutoff <= own.values[0]:
        return 1.0
    ranks = np.cumsum(own.weights)
    if (tied := own.values == cutoff).any():
        return float(1 - (ranks[tied][0] - 1) / own.n_rows)
    return float(1 - (np.interp(cutoff, own.values, ranks) - 1) / own.n_rows)


def _by_class(classes: dict[str, dict[str, Any]], most: int = 12) -> str:
    """The least covered first."""
    shown = [
        f"{name} always in the set"
        if own["always"]
        else f"{name} {own['coverage']:.0%}" + (f" of {own['rows']:,}" if own["rows"] else "")
        for name, own in sorted(classes.items(), key=lambda pair: pair[1]["coverage"])[:most]
    ]
    more = f" and {len(classes) - most:,} more" if len(classes) > most else ""
    return "held-out rows covered: " + ", ".join(shown).replace("\n", " ") + more


@dataclass(frozen=True, eq=False)
class Saved:
    """An estimator, with the table that it came from if that is known."""

    estimator: Any
    origin: Origin | None

    @classmethod
    def read(cls, path: Path) -> tuple[Self, Stored]:
        stored = read(path)
        return cls(stored.model, Origin.from_metadata(stored.metadata)), stored

    @property
    def encoder(self) -> TableEncoder | None:
        first = next(steps_of(self.estimator))
        return first if isinstance(first, TableEncoder) else None

    @property
    def method(self) -> str:
        *_, last = steps_of(self.estimator)
        return type(last).__name__

    @property
    def last(self) -> Any:
        """The step that answers. Of a search, its choice."""
        return [*parts_of(self.estimator)][-1]

    @property
    def seen(self) -> Seen | None:
        model = model_of(self.last)
        return None if model is None else model.seen

    @property
    def updated_on(self) -> int:
        """The labelled rows of all its updates."""
        model = model_of(self.last)
        return model.correction.n_rows if model is not None and model.correction else 0

    def take_as_given(self, columns: Sequence[str]) -> None:
        """Exempt these columns from screening, in this run."""
        if columns and (encoder := self.encoder) is not None:
            encoder.features = [*(getattr(encoder, "features", None) or ()), *columns]

    def require_seen(self, path: Path, feature: str) -> None:
        if self.seen is None:
            raise ValueError(
                f"{path} kept nothing of held-out sites, which {feature} needs. Refit it with "
                "`kerneldg fit` or, in Python, with domain ids and the default calibration."
            )

    @property
    def uses_batch(self) -> bool:
        """Whether a row's answer depends on the rows that come with it."""
        models = map(model_of, steps_of(self.estimator))
        return any(model is not None and model.needs_batch for model in models)

    @property
    def schema(self) -> Schema:
        encoder, origin = self.encoder, self.origin
        first = next(steps_of(self.estimator))
        named = hasattr(first, "feature_names_in_")
        columns = list(first.feature_names_in_) if named else position_names(first.n_features_in_)
        numeric, text = (encoder.numeric_, list(encoder.categories_)) if encoder else (columns, [])
        if origin is None:
            return Schema(numeric, text, columns, named)
        roles = origin.label, origin.domain
        return Schema(numeric, text, origin.columns, origin.named, *roles, markers=origin.markers)

    def new_rows(
        self,
        path: Path,
        args: argparse.Namespace,
        keep: Sequence[str] = (),
        also: Sequence[str] = (),
        *,
        label: str | None = None,
        domain: str | None = None,
    ) -> Iterator[NewRows]:
        """The chunks of a file, with gaps marked and spillover compensated as in training.

        With `label`, they have that column as `y`. `domain` replaces the training file's.
        """
        options, schema = reading_options(args), self.schema
        schema = replace(schema, label=label or schema.label, domain=domain or schema.domain)
        how: dict[str, Any] = {"ids": self.uses_batch or label is not None}
        if label is not None:
            how["y_as"] = str if hasattr(self.last, "classes_") else float
        if self.origin:
            options = replace(options, missing=(*options.missing, *self.origin.missing))
            if args.compensate is None:
                options = replace(options, compensate=self.origin.compensate or None)
        if not are_h5ad([path], options):
            return read_new_rows(path, schema, options, keep, also=also, **how)
        if self.origin and not (options.layer or options.obsm):
            options = replace(options, layer=self.origin.layer, obsm=self.origin.obsm)
        return read_new_cells(path, schema, options, keep, encoder=self.encoder, **how)

    def as_input(self, X: Any) -> Any:
        """A chunk's frame, as the estimator takes it."""
        return X if self.encoder is not None or self.schema.named else X.to_numpy()

    def _held_out(self) -> dict[str, Any] | None:
        if (seen := self.seen) is None:
            return None
        shares = seen.held_out.coverage_by_domain(_COVERAGE)
        spread = np.quantile(shares, [0, 0.5, 1]).tolist() if len(shares) else [None] * 3
        classes = zip(getattr(self.last, "classes_", ()), seen.by_class or (), strict=False)
        by_class = {
            str(name): {
                "coverage": _class_coverage(own),
                # After an update, a class with few rows borrows its cutoff from other rows.
                "rows": None if self.updated_on else own.n_rows,
                "always": own.cutoff(_COVERAGE) <= 0,
            }
            for name, own in classes
        }
        return {
            "coverage": _COVERAGE,
            "by_class": {} if seen.without_ids else by_class,
            **dict(zip(("lowest", "median", "highest"), spread, strict=True)),
            "domains": len(shares),
            "whole_domains": bool(seen.held_out.whole_domains),
            "note": "At a new site the coverage is an estimate, not a guarantee.",
        }

    def facts(self) -> dict[str, Any]:
        """What there is to know, as values for JSON."""
        schema, classes = self.schema, getattr(self.estimator, "classes_", None)
        parts = list(parts_of(self.estimator))
        chosen = [part for part in parts if part is not self.encoder] or parts
        return {
            "method": self.method,
            "estimator": ", then ".join(" ".join(repr(part).split()) for part in chosen),
            "classes": [] if classes is None else [str(name) for name in classes],
            "numeric": schema.numeric,
            "categorical": schema.categorical,
            "preprocessing": self.encoder.describe() if self.encoder else [],
            "can": [
                m for m in ("predict", "predict_proba", "transform") if hasattr(self.estimator, m)
            ],
            "uses_batch": self.uses_batch,
            "training": self.origin and asdict(self.origin),
            "updated_on": self.updated_on,
            "held_out": self._held_out(),
            "adaptation": getattr(self.last, "adaptation_", None),
            "column_weights": column_weights(self.last),
        }

    def describe(self) -> str:
        facts, origin = self.facts(), self.origin
        gives = {"predict": "classes", "predict_proba": "probabilities", "transform": "features"}
        if not facts["classes"]:
            gives["predict"] = "values"
        method, estimator = facts["method"], facts["estimator"]
        lines = {
            "method": estimator if estimator.startswith(f"{method}(") else f"{method}: {estimator}"
        }
        if origin:
            lines["trained on"] = counted(sum(origin.domain_rows.values()), "row")
            lines["trained on"] += f", weighted by {origin.weight}" if origin.weight else ""
            if origin.class_rows:
                lines["classes"] = f"{origin.label}: {_counts(origin.class_rows)}"
            else:
                lines["predicts"] = origin.label
            lines["domains"] = f"{origin.domain or 'files'}: {_counts(origin.domain_rows)}"
        elif facts["classes"]:
            lines["classes"] = listed(facts["classes"], 12)
        if self.updated_on:
            lines["updated"] = f"for one site, on {counted(self.updated_on, 'labelled row')}"
        markers, read = origin.markers if origin else {}, [*facts["numeric"], *facts["categorical"]]
        lines["reads"] = listed((f"{n} ({markers[n]})" if markers.get(n) else n for n in read), 20)
        if origin and origin.compensate:
            lines["compensates"] = "each file, by its own spillover matrix"
        if origin and (origin.layer or origin.obsm):
            lines["of h5ad"] = f"obsm {origin.obsm}" if origin.obsm else f"layer {origin.layer}"
        lines["gives"] = ", ".join(gives[name] for name in facts["can"])
        if self.uses_batch:
            lines["gives"] += "; a row's answer depends on the other rows of its site"
        if facts["column_weights"]:
            lines["weighs"] = describe_weights(facts["column_weights"])
        if facts["adaptation"] is not None:
            lines["adapts"] = describe_adaptation(facts["adaptation"])
        if (seen := self.seen) is not None:
            kind = "sets" if facts["classes"] else "ranges"
            held_out, coverage = facts["held_out"], _coverage(facts["held_out"], seen)
            if self.updated_on >= GROUP_ROWS and held_out["domains"] == 1:
                coverage = f"coverage at that site, by cross-validation: {held_out['median']:.0%}"
            lines[f"{_COVERAGE:.0%} {kind}"] = coverage
            if by_class := facts["held_out"]["by_class"]:
                lines["by class"] = _by_class(by_class)
        table = [f"{name:<12}{value}" for name, value in lines.items()]
        return "\n".join([*table, *facts["preprocessing"]])
