"""`kerneldg compare`."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from .console import show, show_json, tell
from .options import (
    DEFAULT_COMPARED,
    DEFAULT_METHOD,
    NAMES,
    add_command,
    add_overwrite,
    add_reading_options,
    add_training_options,
    at_least,
    how_to_deploy,
    make_encoder,
    make_methods,
    method_name,
    read_dataset,
)
from .report import checksums, numbered, renamed, write_report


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
        default=DEFAULT_COMPARED,
        metavar="A,B",
        help=f"from {', '.join(NAMES)} (default: {','.join(DEFAULT_COMPARED)}; "
        f"for regression, {DEFAULT_METHOD})",
    )
    parser.add_argument(
        "--scoring",
        metavar="A,B",
        help="scikit-learn scorers, such as f1,roc_auc; the first leads (default: accuracy; "
        "for regression, neg_root_mean_squared_error)",
    )
    parser.add_argument(
        "--baselines",
        choices=["default", "all"],
        default="default",
        help="all adds logistic regression and gradient boosting to the 1-NN and the SVM",
    )
    parser.add_argument(
        "--positive", metavar="CLASS", help="the class that f1, recall and the like are about"
    )
    parser.add_argument(
        "--max-folds",
        type=at_least(2),
        default=20,
        metavar="N",
        help="with more sites than this, hold several out at once (default: %(default)s)",
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML page")
    parser.add_argument(
        "--predictions", type=Path, metavar="FILE", help="also write the held-out predictions"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    add_overwrite(parser)
    add_reading_options(parser)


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
    from .options import make_scoring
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
    names = [DEFAULT_METHOD] if regression and args.methods is DEFAULT_COMPARED else args.methods
    methods = make_methods(names, args)
    data = read_dataset(args)
    digests = checksums([*data.files, *args.labels]) if args.report else []
    if len(set(data.groups)) < 2:
        raise ValueError(f"Every row is from {data.groups[0]!r}, so no site can be held out.")
    tell(f"Read {data.describe()}.")
    # Numbered before the fits, so that no note of theirs can bring a name into the report.
    data, real_names = numbered(data) if args.report else (data, {})
    classes, usual = ([], RMSE) if regression else (sorted(set(data.y)), "accuracy")
    asked = usual if args.scoring is None else args.scoring
    scoring, scoring_notes = make_scoring(asked, args.positive, classes)
    if args.class_weight and next(iter(scoring)) == "accuracy":
        scoring_notes.append(
            "Accuracy favours the common classes, which --class-weight does not. Try --scoring "
            "balanced_accuracy."
        )
    # Fitted here only to describe and draw; each fold fits a clone.
    encoder = make_encoder(args, data).fit(data.X)
    notes = [*encoder.describe(), "Each fold learned these steps from its own training rows."]
    result = compare(
        methods,
        data.X,
        data.y,
        data.groups,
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
    reported = replace(result, notes=(*scoring_notes, *result.notes))
    result = renamed(reported, real_names) if real_names else reported
    if args.json:
        show_json(result.to_dict() | {"preprocessing": notes})
    else:
        table = repr(result).replace("to_frame() and scores", "--json and --report")
        leading = None if args.scoring is None else next(iter(scoring))
        findings, note, remarks = table.partition("\nNote: ")
        findings = "\n".join([findings, *how_to_deploy(result, leading, args.positive)])
        show("\n".join([findings + note + remarks, "", *notes]))
    if args.predictions:
        write_table(_predictions(result, data.cells), args.predictions, inputs)
    if args.report:
        write_report(
            args, data, encoder, methods, reported, notes, digests, hidden=bool(real_names)
        )
