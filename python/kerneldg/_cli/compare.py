"""`kerneldg compare`."""

import argparse
import hashlib
import inspect
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._base.text import as_text, listed
from .console import show, show_json, tell
from .methods import (
    DEFAULT_METHOD,
    NAMES,
    how_to_deploy,
    make_methods,
    method_name,
)
from .options import (
    add_command,
    add_overwrite,
    add_reading_options,
    add_training_options,
    at_least,
    did_you_mean,
    make_encoder,
    read_dataset,
)
from .subjects import checked_subjects

if TYPE_CHECKING:
    from .._estimators.preprocessing.table_encoder import TableEncoder
    from .._study.comparison import Comparison
    from .._tables.training import Dataset


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "compare",
        run,
        "score methods on sites that they never saw",
        "data.csv --label disease --domain hospital --report report.html",
        "data.xlsx --label disease --domain hospital --methods mda,cidg --json",
        "sites/ --label last",
    )
    add_training_options(parser)
    parser.add_argument(
        "--methods",
        type=lambda text: [method_name(name) for name in text.split(",")],
        default=[DEFAULT_METHOD],
        metavar="A,B",
        help=f"from {', '.join(NAMES)} (default: {DEFAULT_METHOD}, which fit saves)",
    )
    parser.add_argument(
        "--scoring",
        metavar="A,B",
        help="scikit-learn scorers, such as f1,roc_auc; the first leads (default: accuracy, "
        "or roc_auc if one class has over 80%% of the rows; for regression, "
        "neg_root_mean_squared_error)",
    )
    parser.add_argument(
        "--baselines",
        choices=["default", "all"],
        default="default",
        help="all adds gradient boosting to the 1-NN, the SVM and logistic regression",
    )
    parser.add_argument(
        "--positive",
        metavar="CLASS",
        help="the class that f1, recall and the like are about. Of two classes, the report's "
        "curves are about this one, or else the one that sorts last",
    )
    parser.add_argument(
        "--max-folds",
        type=at_least(2),
        default=20,
        metavar="N",
        help="with more sites than this, hold several out at once (default: %(default)s)",
    )
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help="also write an HTML page. It has scores for up to 200 sites and 100 classes, "
        "calibration or errors for 100 sites, distances for 40, curves for 10 classes, a confusion "
        "matrix for 30, the 20 most important and 15 most shifted columns, hashes of 200 files, "
        "and up to 2,000 rows in a plot",
    )
    parser.add_argument(
        "--predictions",
        type=Path,
        metavar="FILE",
        help="also write the held-out predictions; the column row counts the rows used, from 1",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    add_overwrite(parser)
    add_reading_options(parser)


def _make_scoring(
    text: str | None, positive: str | None, classes: list[str]
) -> tuple[dict[str, Any] | None, list[str]]:
    """What to give `compare` as scoring, and notes for the reader of its scores."""
    from sklearn import metrics

    from .._holdout.scoring import ONE_SIDED

    names = []
    if text is not None:
        names = list(dict.fromkeys(filter(None, map(str.strip, text.split(","))))) or [text]
    for name in names:
        if name not in (known := metrics.get_scorer_names()):
            near = did_you_mean(name, known)
            raise ValueError(f"--scoring {name!r} is not one of scikit-learn's scorers.{near}")
    if not ONE_SIDED.keys() & names:
        if positive is not None and len(classes) != 2:
            raise ValueError("--positive needs a label with two classes.")
        if positive not in (None, *classes):
            raise ValueError(f"--positive {positive!r} is not one of {listed(classes)}.")
        return {name: name for name in names} or None, []
    if positive is None and classes in (["0", "1"], ["-1", "1"]):
        positive = "1"
    scorers = {n: _one_sided(n, positive, classes) if n in ONE_SIDED else n for n in names}
    return scorers, [f"The positive class is {positive!r}."]


def _one_sided(name: str, positive: str | None, classes: list[str]) -> Any:
    from .._holdout.scoring import scorer_about

    # Labels are text, so the usual positive class, 1, is never one of them.
    if not classes:
        raise ValueError(f"--scoring {name} needs classes, and --task regression has none.")
    if len(classes) != 2:
        other = "roc_auc_ovr" if name == "average_precision" else f"{name}_macro"
        raise ValueError(f"--scoring {name} needs two classes, not {len(classes)}. Try {other}.")
    if positive not in classes:
        raise ValueError(f"--scoring {name} needs --positive, with one of {listed(classes)}.")
    return scorer_about(name, positive)


def _predictions(result: Any, cells: Any) -> Iterator[list[tuple[str, Any]]]:
    """Each method's rows in turn. One without probabilities leaves those cells empty."""
    frames = {method: result.predictions(method) for method in result.methods}
    names = max((frame.columns for frame in frames.values()), key=len)
    for method, frame in frames.items():
        table = frame.reindex(columns=names, fill_value="")
        table.insert(0, "method", method)
        table.insert(1, "row", frame.index + 1)
        if cells is not None:
            table.insert(2, "cell", cells[frame.index])
        yield [(name, column.to_numpy()) for name, column in table.items()]


def run(args: argparse.Namespace) -> None:
    """Hold out each site in turn, and score the methods beside baselines that pool sites."""
    from .._holdout.scoring import RMSE
    from .._study.compare import compare
    from .outputs import (
        HELD_OUT_PREDICTIONS,
        STUDY_REPORT,
        check_output,
        check_table_output,
        write_table,
    )

    inputs = [*args.data, *args.labels]
    check_output(args.report, inputs, STUDY_REPORT, overwrite=args.overwrite)
    check_table_output(args.predictions, inputs, HELD_OUT_PREDICTIONS, overwrite=args.overwrite)
    if str(args.predictions) == "-":
        raise ValueError("--predictions needs a file, as the scores go to standard output.")
    if args.report and args.predictions and args.report.resolve() == args.predictions.resolve():
        raise ValueError("--report and --predictions name the same file.")
    regression = args.task == "regression"
    methods = make_methods(args.methods, args)
    for method in () if regression else methods.values():
        if "calibration" in method.get_params():  # as `fit` does
            method.set_params(calibration="domains")
    data = read_dataset(args)
    digests = _checksums([*data.files, *args.labels]) if args.report else []
    subjects, one_site = checked_subjects(args, data), len(set(data.groups)) < 2
    if one_site and (subjects is None or not subjects.any()):
        site = repr(data.groups[0]) if data.groups[0] else "one site"
        raise ValueError(
            f"Every row is from {site}, so no site can be held out. To hold out subjects, name a "
            "column of two or more with --subject."
        )
    tell(f"Read {data.describe()}.")
    # Numbered before the fits, so that no note of theirs can bring a name into the report.
    data, real_names = _numbered(data) if args.report and not one_site else (data, {})
    classes = [] if regression else sorted(set(data.y))
    scoring, scoring_notes = _make_scoring(args.scoring, args.positive, classes)
    # Fitted here only to describe and draw; each fold fits a clone.
    encoder = make_encoder(args, data).fit(data.X)
    notes = [*encoder.describe(), "Each fold learned these steps from its own training rows."]
    result = compare(
        methods,
        data.X,
        data.y,
        data.groups,
        subjects=subjects,
        scoring=scoring,
        max_folds=args.max_folds,
        preprocessor=encoder,
        progress=sys.stderr.isatty(),
        sample_weight=data.weights,
        class_weight=args.class_weight,
        baselines=args.baselines,
        task=args.task,
        importances=args.report is not None,
    )
    if args.class_weight and result.scoring == "accuracy":
        scoring_notes.append(
            "Accuracy favours the common classes, which --class-weight does not. Try --scoring "
            "balanced_accuracy."
        )
    if one_site:
        data = replace(data, groups=result.held_out.ids, domain="fold of subjects")
    reported = replace(result, notes=(*scoring_notes, *result.notes))
    result = _renamed(reported, real_names) if real_names else reported
    if args.json:
        show_json(result.to_dict() | {"preprocessing": notes})
    else:
        table = repr(result).replace("to_frame() and scores", "--json and --report")
        leading = None if result.scoring in ("accuracy", RMSE) else result.scoring
        findings, note, remarks = table.partition("\nNote: ")
        if methods.keys().isdisjoint(result.contenders):
            findings = "\n".join([findings, *how_to_deploy(result, leading, args.positive)])
        show("\n".join([findings + note + remarks, "", *notes]))
    if args.predictions:
        write_table(_predictions(result, data.cells), args.predictions, inputs)
    if args.report:
        _write_report(
            args, data, encoder, methods, reported, notes, digests, hidden=bool(real_names)
        )


# The report.


def _sha256(path: Path) -> str | None:
    if not path.is_file():  # a pipe, which has been read already
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksums(paths: Sequence[Path]) -> list[tuple[str, str | None]]:
    """Each file's SHA-256. Take them before the fits, during which a file may be edited."""
    inside = (sorted(path.iterdir()) if path.is_dir() else [path] for path in paths)
    return [(str(file), _sha256(file)) for files in inside for file in files if not file.is_dir()]


def _numbered(data: "Dataset") -> tuple["Dataset", dict[str, str]]:
    """The data with numbers for domains that a report must not name, and each number's name."""
    import numpy as np
    import pandas as pd

    names, codes = np.unique(data.groups, return_inverse=True)
    if (pd.Series(data.y).groupby(codes).nunique() == 1).mean() > 0.5:
        why = "most have one outcome, and so may be patients"
    elif data.domain is None and _are_folders(names.tolist(), data.files):
        why = "they are named after folders"
    else:
        return data, {}
    tell(f"note: The report numbers the domains in the order of their names, as {why}.")
    # Padded, so that they sort as the names do and the folds stay the same.
    width = len(str(len(names)))
    numbers = np.array([f"#{i:0{width}}" for i in range(1, len(names) + 1)], object)
    return replace(data, groups=numbers[codes]), dict(zip(numbers, names.tolist(), strict=True))


def _are_folders(names: Sequence[str], files: Sequence[Path]) -> bool:
    """Files that share a name, or are parts of one table, give their folder's to their site."""
    own = [as_text(file.name) for file in files if not file.is_dir()]
    return not all(any(file.startswith(name) for file in own) for name in names)


def _renamed(result: "Comparison", names: Mapping[str, str]) -> "Comparison":
    import numpy as np

    rename = np.vectorize(names.__getitem__, [object])
    kept = result.held_out
    return replace(
        result,
        domains=rename(result.domains),
        held_out=kept and replace(kept, ids=rename(kept.ids)),
        others=tuple(_renamed(other, names) for other in result.others),
    )


def _command(args: argparse.Namespace, shown: Mapping[Path, str]) -> str:
    """The command as typed, with each path as `shown`."""

    def word(typed: str) -> str:
        option, equals, value = typed.partition("=") if typed[:2] == "--" else ("", "", typed)
        return option + equals + (shown.get(Path(value), value) if value else "")

    return shlex.join(["kerneldg", args.typed[0], *map(word, args.typed[1:])])


def _write_report(
    args: argparse.Namespace,
    data: "Dataset",
    encoder: "TableEncoder",
    methods: Mapping[str, Any],
    result: "Comparison",
    notes: Sequence[str],
    digests: Sequence[tuple[str, str | None]],
    *,
    hidden: bool,
) -> None:
    """`encoder` is fitted to all the rows, and `methods` are as `compare` was given them.

    If the domains' names are `hidden`, so are those of the data's files, which may be the same.
    """
    from .._study.compare import compare
    from .._study.report import render
    from .._study.report.study_page import Provenance
    from .outputs import write_page

    inputs = [*args.data, *args.labels]
    files = dict.fromkeys([*(Path(file) for file, _ in digests), *inputs])
    shown = {
        path: "FOLDER" if path.is_dir() else f"FILE{number}" if hidden else path.name
        for number, path in enumerate(files, 1)
    }
    shown |= {path: path.name for path in (args.report, args.predictions) if path}
    title = ", ".join(shown[path] for path in args.data[:4]) + ", ..." * (len(args.data) > 4)
    if hidden or any(path.is_dir() for path in args.data):
        title = f"{data.label} by {data.domain or 'file'}"
    digests = [(shown[Path(file)], digest) for file, digest in digests]

    seed = inspect.signature(compare).parameters["random_state"].default
    page = render(
        result,
        encoder.transform(data.X),
        data.y,
        data.groups,
        title=title,
        label=data.label,
        domain=data.domain or "file",
        notes=notes,
        weights=data.weights,
        table=(encoder, data.X),
        positive=args.positive,
        run=Provenance(_command(args, shown), seed, digests, methods),
    )
    write_page(page, args.report, inputs)
