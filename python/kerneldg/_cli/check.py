"""`kerneldg check`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._base.text import counted, listed
from .console import show, show_json
from .options import add_command, add_overwrite, add_reading_options

if TYPE_CHECKING:
    from .._study.site_check import SiteCheck

# A share among this many rows is right to within a percentage point.
_MOST_ROWS = 10_000
_PRINTED_COLUMNS = 20
# The exit status for a file that `predict` would refuse.
_PLAINLY_WRONG = 3


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "check",
        run,
        "show how new rows differ from those that a model was trained on",
        "model.kdg new.csv",
        "model.kdg new.xlsx --report shift.html",
    )
    parser.add_argument("model", type=Path, help="a file from `kerneldg fit` or kerneldg.save")
    parser.add_argument(
        "data", type=Path, help="a table with the model's columns; - is standard input"
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML page")
    parser.add_argument(
        "--json",
        action="store_true",
        help="print JSON, with every column. sites[].refused matches exit status 3, and "
        "sites[].alarm includes warnings",
    )
    add_overwrite(parser)
    add_reading_options(parser)


def _describe(check: "SiteCheck") -> str:
    from .._base.result_table import aligned

    table = check.table
    grid = [["column", *table.columns], *check.cells()[:_PRINTED_COLUMNS]]
    lines = [f"{check.name}: {check.summary}", check.verdict, "", *aligned(grid)]
    if (more := len(table.index) - _PRINTED_COLUMNS) > 0:
        lines.append(f"and {counted(more, 'column')} that shifted less; --json has them all")
    return "\n".join([*lines, *(f"- {note}" for note in check.notes)])


def run(args: argparse.Namespace) -> int:
    """Compare each column of a file with the training sites, site by site. It needs no labels."""
    from .._estimators.preprocessing.disclosure import CONSTANT
    from .._estimators.trust import sources_of
    from .._study.report.shift_page import render_shift
    from .._study.site_check import JUDGED_ROWS, LEGEND, SiteCheck
    from .outputs import SHIFT_REPORT, check_output, write_page
    from .saved_model import Saved
    from .site_samples import Samples

    check_output(args.report, [args.model, args.data], SHIFT_REPORT, overwrite=args.overwrite)
    model, _ = Saved.read(args.model)
    model.require_seen(args.model, "`kerneldg check`")
    sources_of(model.last)
    unused = model.encoder.unused_ if model.encoder else []
    width = max(model.last.n_features_in_, len(model.schema.columns))
    samples, whole = Samples(_MOST_ROWS, width), Samples(JUDGED_ROWS, width)
    labelled = False
    for chunk in model.new_rows(args.data, args, also=unused):
        labelled |= chunk.labelled
        samples.add(chunk.X, chunk.groups)
        whole.add(chunk.X, None)
    checks = [SiteCheck.of(model.estimator, model.as_input(X), site, n) for site, n, X in samples]
    if len(checks) > 1 and not any(check.refused for check in checks):
        # Sites that are too small to judge may be plainly wrong together.
        pooled = (SiteCheck.of(model.estimator, model.as_input(X), None, n) for _, n, X in whole)
        checks += [check for check in pooled if check.refused]
    reasons, notes = dict[str, list[str]](), []
    for name in unused:
        reason = getattr(model.encoder, "withheld_", {}).get(name, CONSTANT)
        reasons.setdefault(reason, []).append(name)
    for reason, names in reasons.items():
        notes.append(f"Not read by the model, as {reason} in training: {listed(names)}.")
    if labelled:
        notes.append(
            f"The file has labels in {listed([model.schema.label])}, which this check does not "
            "use. `kerneldg evaluate` scores the model on them."
        )
    if args.json:
        show_json({"sites": [check.to_dict() for check in checks], "notes": notes})
    else:
        show("\n\n".join([*map(_describe, checks), *notes, LEGEND]))
    if args.report:
        title = "New rows" if args.data.is_dir() else args.data.name
        page = render_shift(checks, title=title, model=args.model.name, notes=notes)
        write_page(page, args.report, [args.model, args.data])
    return _PLAINLY_WRONG if any(check.refused for check in checks) else 0
