"""`kerneldg fit`."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from .console import show, tell
from .methods import DEFAULT_METHOD, NAMES, make_methods, method_name
from .options import (
    add_command,
    add_keep_training_data,
    add_overwrite,
    add_reading_options,
    add_training_options,
    make_encoder,
    read_dataset,
)
from .subjects import checked_subjects, fit_by_subject


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "fit",
        run,
        "train on all the sites, and save the model",
        "data.csv --label disease --domain hospital -o model.kdg",
        "a.csv b.csv c.csv --label disease --drop patient --method mdacv -o model.kdg",
        "data.csv --label age --domain hospital --task regression -o model.kdg",
    )
    add_training_options(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the file to write"
    )
    parser.add_argument(
        "--method",
        type=method_name,
        default=DEFAULT_METHOD,
        help=f"one of {', '.join(NAMES)} (default: %(default)s)",
    )
    add_keep_training_data(parser)
    add_overwrite(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Train on every row, and save the model with its preprocessing."""
    from sklearn.pipeline import Pipeline

    from .._files.contents import refuse_rows, rows_foreseen
    from .._files.model_file import MODEL_FILE, write
    from .._tables.h5ad import exact_layer
    from .outputs import check_output, files_of
    from .saved_model import Origin, Saved

    inputs, keep = [*args.data, *args.labels], args.keep_training_data
    check_output(args.output, inputs, MODEL_FILE, overwrite=args.overwrite)
    (estimator,) = make_methods([args.method], args).values()
    if not keep:
        refuse_rows(rows_foreseen(estimator))
    if "progress" in estimator.get_params() and sys.stderr.isatty():
        estimator.set_params(progress=True)
    data = read_dataset(args)
    subjects = checked_subjects(args, data)
    tell(f"Read {data.describe()}.")
    if not keep:
        counted = len(data.y) if data.weights is None else int((data.weights > 0).sum())
        refuse_rows(rows_foreseen(estimator, counted))
    encoder = make_encoder(args, data)
    fit_by_subject(estimator, encoder.fit_transform(data.X, data.y), data, subjects)
    origin = Origin(
        label=data.label,
        domain=data.domain,
        columns=data.columns,
        named=data.named,
        missing=list(data.missing),
        weight=data.weight,
        layer=exact_layer(data.files[0], args.layer),
        obsm=args.obsm,
        markers=data.markers,
        compensate=bool(args.compensate),
        class_rows={} if data.continuous else dict(sorted(Counter(data.y).items())),
        domain_rows=dict(sorted(Counter(data.groups).items())),
    )
    pipeline = Pipeline([("encoder", encoder), ("model", estimator)])
    metadata = (origin if keep else origin.with_domains_numbered()).to_metadata()
    write(pipeline, args.output, metadata, keep_training_data=keep, sources=files_of(inputs))
    show(Saved(pipeline, origin).describe())
    tell(f"Wrote {args.output}.")
