"""`kerneldg update`."""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._base.text import counted, listed
from .console import show, tell
from .options import (
    add_command,
    add_keep_training_data,
    add_labelled_options,
    add_overwrite,
    add_reading_options,
)

_SCORES = {
    "accuracy": ("accuracy", ".1%"),
    "log_loss": ("log loss", ".3f"),
    "rmse": ("RMSE", ".4g"),
}


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "update",
        run,
        "correct a saved model for one site, from that site's labelled rows",
        "model.kdg labelled.csv -o local.kdg",
    )
    add_labelled_options(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the file to write"
    )
    add_keep_training_data(parser)
    add_overwrite(parser)
    add_reading_options(parser)


def _describe(report: dict[str, Any]) -> str:
    from .._base.result_table import aligned

    before, after, grid = report["before"], report["after"], [["", "before", "after"]]
    for key in before:
        name, form = _SCORES[key]
        grid.append([name, format(before[key], form), format(after[key], form)])
    lines = [f"To expect at this site, by cross-validation on {counted(report['n_rows'], 'row')}:"]
    lines += aligned(grid)
    if after[loss := [*before][-1]] >= before[loss]:
        lines.append("No gain is shown, so keep the first model until you have more labels.")
    return "\n".join(lines)


def run(args: argparse.Namespace) -> None:
    """Write a model for one new site, from its labelled rows and none of the training rows."""
    from .._estimators.update import update
    from .._files.model_file import MODEL_FILE, write
    from .._study.site_check import SiteCheck
    from .labelled import NO_SITE, read_labelled
    from .outputs import check_output, files_of
    from .saved_model import Saved

    inputs, keep = [args.model, args.data], args.keep_training_data
    check_output(args.output, inputs, MODEL_FILE, overwrite=args.overwrite)
    model, stored = Saved.read(args.model)
    model.require_seen(args.model, "`kerneldg update`")
    X, y, sites = read_labelled(model, args)
    if sites is not None and len(names := sorted(set(sites) - {NO_SITE})) > 1:
        raise ValueError(
            f"{args.data} has {len(names):,} sites: {listed(names)}. An update is for one site, so "
            "give each its own file. If they are one, remove the column of sites."
        )
    with warnings.catch_warnings(action="ignore"):  # the update gives them
        before = SiteCheck.of(model.estimator, X, None, len(y))
    updated, metadata = Saved(update(model.estimator, X, y), model.origin), stored.metadata
    if origin := model.origin:
        # The site will write its gaps in the same way again. A position may then be another column.
        gaps = [v for v in args.missing if "=" not in v or v.split("=")[0] in origin.columns]
        origin = replace(origin, missing=list(dict.fromkeys([*origin.missing, *gaps])))
        metadata = metadata | (origin if keep else origin.with_domains_numbered()).to_metadata()
    sources = files_of(inputs)
    write(updated.estimator, args.output, metadata, keep_training_data=keep, sources=sources)
    show(_describe(updated.last.update_))
    if converted := updated.last.update_["converted"]:
        tell(
            f"warning: The site seems to write {listed(converted)} in another unit or coding, "
            "which the updated model converts by an estimate. If you know the conversion, apply "
            "it and update again: that is more accurate."
        )
    elif before.refused:
        tell(
            "warning: A column differs plainly from the training data, and the updated model "
            "accepts that. `kerneldg check` on the first model names it."
        )
    tell(f"Wrote {args.output}.")
