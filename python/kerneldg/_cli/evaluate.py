"""`kerneldg evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from .console import show, show_json
from .options import add_command, add_labelled_options, add_overwrite, add_reading_options


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "evaluate",
        run,
        "score a saved model on a new site's labelled rows",
        "model.kdg labelled.csv",
        "model.kdg labelled.xlsx --report validation.html",
    )
    add_labelled_options(parser)
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML page")
    parser.add_argument(
        "--json",
        action="store_true",
        help="print JSON, with every class. sites[].verdict is holds, update or too few labels",
    )
    add_overwrite(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Score a model on labelled rows, site by site, and say whether it should be updated."""
    from .._study.evaluation import evaluate
    from .._study.report.evaluation_page import render_evaluation
    from .labelled import read_labelled
    from .outputs import EVALUATION_REPORT, check_output, write_page
    from .saved_model import Saved

    inputs = [args.model, args.data]
    check_output(args.report, inputs, EVALUATION_REPORT, overwrite=args.overwrite)
    model, _ = Saved.read(args.model)
    result = evaluate(model.estimator, *read_labelled(model, args))
    if args.json:
        show_json(result.to_dict())
    else:
        show(repr(result))
    if args.report:
        page = render_evaluation(result, title=args.data.name, model=args.model.name)
        write_page(page, args.report, inputs)
