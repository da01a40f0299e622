"""Options that several commands share, the checks of their values, and the data that they name."""

import argparse
import ast
import difflib
import textwrap
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._estimators.preprocessing.table_encoder import TableEncoder
    from .._tables.chunks import ReadOptions
    from .._tables.training import Dataset

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def add_command(
    commands: Any,
    name: str,
    run: Callable[[argparse.Namespace], int | None],
    summary: str,
    *examples: str,
) -> argparse.ArgumentParser:
    """Add a subcommand whose help ends in examples."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=textwrap.fill(" ".join((run.__doc__ or summary).split()), 78),
        epilog="examples:\n" + "\n".join(f"  kerneldg {name} {line}" for line in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would stop working when an option is added
    )
    parser.set_defaults(run=run)
    return parser


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace any file, and not only an earlier output of the same kind. That is known by "
        "its content, so a table of your own with exactly such a header counts as one",
    )


def add_keep_training_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep-training-data",
        action="store_true",
        help="let the file hold training rows and sites' names; guard it as you do the data",
    )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to end a message with, or nothing if no name is near."""
    return "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, known, 1))


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) < 10**9):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least}")
        return int(text)

    return count


def _separator(text: str) -> str:
    if len(sep := _SEPARATOR_NAMES.get(text.lower(), text)) != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, 'tab' or 'space'")
    return sep


def _cofactor(text: str) -> float:
    with suppress(ValueError):
        if 0 < (cofactor := float(text)) < float("inf"):
            return cofactor
    raise argparse.ArgumentTypeError(f"{text!r} is not a cofactor above 0, such as 5 or 150")


def _parameter(text: str) -> tuple[str, Any]:
    """A name and a number, a list, true, false, none, or else text."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, as in kernel=laplacian")
    name = name.replace("-", "_")
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        word = value.lower() in ("true", "false", "none")
        return name, ast.literal_eval(value.capitalize() if word else value)
    return name, value


def add_column_list(group: Any, flag: str, purpose: str) -> None:
    """Add an option that takes columns. Repeated, it takes them all."""

    def names(text: str) -> list[str]:
        parts = text.replace("\\,", "\0").split(",")
        return [part.replace("\0", ",") for part in parts if part.strip()]

    group.add_argument(flag, type=names, action="extend", default=[], metavar="A,B", help=purpose)


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        help="a table with a column of sites; or one file for each site, or a folder of them; "
        "- is standard input",
    )
    group = parser.add_argument_group(
        "columns, by name, by position from 1, or 'last'",
        "In a list, write a comma that belongs to a name as \\,",
    )
    group.add_argument("--label", required=True, metavar="COLUMN", help="what to predict")
    group.add_argument("--domain", metavar="COLUMN", help="each row's site (default: its file)")
    group.add_argument(
        "--subject", metavar="COLUMN", help="each row's person, whose rows stay in one fold"
    )
    group.add_argument("--weight", metavar="COLUMN", help="how many rows each row counts as")
    group.add_argument(
        "--labels",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a second table that holds the label, and perhaps the domain and the weight; "
        "give one for all the data, or one for each file",
    )
    group.add_argument(
        "--id", metavar="COLUMN", help="the ids that join --labels to the data (default: found)"
    )
    add_column_list(group, "--drop", "columns to leave out")
    add_column_list(group, "--feature", "columns to take as they are, if left out or refused")
    add_column_list(group, "--categorical", "columns whose numbers are codes, not quantities")
    group.add_argument(
        "--no-scale",
        action="store_true",
        help="leave numbers as they are, for columns that share a unit, such as pixels",
    )
    group.add_argument(
        "--no-normalize",
        action="store_true",
        help="do not take an h5ad file's whole numbers for counts to normalise and log",
    )
    group.add_argument(
        "--arcsinh",
        type=_cofactor,
        metavar="COFACTOR",
        help="first turn each number x into arcsinh(x / COFACTOR), as in cytometry",
    )
    group.add_argument("--use-time", action="store_true", help="keep FCS files' Time as a feature")
    parser.add_argument(
        "--task",
        choices=["classification", "regression"],
        default="classification",
        help="regression is for a continuous label, such as an age (default: %(default)s)",
    )
    parser.add_argument(
        "--param",
        type=_parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a parameter of the method, as in kernel=laplacian; may be repeated",
    )
    parser.add_argument(
        "--use-target-batch",
        action="store_true",
        help="let the method auto learn from each new site's unlabelled rows, where that pays",
    )
    parser.add_argument(
        "--class-weight",
        choices=["balanced"],
        help="let every class count equally, so that a rare one is found",
    )


def add_answer_options(parser: argparse.ArgumentParser, formats: str = "CSV or TSV") -> None:
    """For a command that passes files through a model, and writes a row for each of theirs."""
    parser.add_argument("model", type=Path, help="a file from `kerneldg fit` or kerneldg.save")
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        help="tables with the model's columns, or a folder of them; - is standard input",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=f"{formats} (default: print CSV). In a table, text that a spreadsheet would run as a "
        "formula gets a leading apostrophe",
    )
    add_column_list(parser, "--feature", "columns to take as they are, if changed or refused")
    add_column_list(parser, "--keep", "columns to copy to the output")
    parser.add_argument(
        "--allow-shift",
        action="store_true",
        help="answer a file, and rows, that would be refused as unlike the training data. "
        "Without it, standard output is held back until every file has been read",
    )
    add_overwrite(parser)


def add_labelled_options(parser: argparse.ArgumentParser) -> None:
    """For a command that takes a model, and new rows with their labels."""
    add = parser.add_argument
    add("model", type=Path, help="a file from `kerneldg fit` or kerneldg.save")
    add("data", type=Path, help="a table with the model's columns and label; - is standard input")
    add("--label", metavar="COLUMN", help="the labels' column, by name (default: as in training)")
    add("--domain", metavar="COLUMN", help="the sites' column, by name (default: as in training)")
    add_column_list(parser, "--feature", "columns to take as they are, if changed or refused")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading, where the file does not tell").add_argument
    add("--sep", type=_separator, help="the character between fields, 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", help="such as cp1251 or shift_jis")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the columns have names")
    add("--quotes", action=argparse.BooleanOptionalAction, help='whether " can enclose a field')
    add("--skip-rows", type=at_least(0), metavar="N", help="lines above the table")
    add("--transpose", action="store_true", help="the file has a column for each sample")
    add(
        "--sheet",
        "--matrix",
        metavar="NAME",
        help="which part of a workbook, or an npz or mat file",
    )
    part = parser.add_argument_group("h5ad; a model remembers these").add_mutually_exclusive_group()
    part.add_argument("--layer", metavar="NAME", help="a layer to read, or raw (default: X)")
    part.add_argument("--obsm", metavar="NAME", help="an embedding to read, such as X_pca")
    add(
        "--compensate",
        action=argparse.BooleanOptionalAction,
        help="whether to apply each FCS file's own spillover matrix; a model remembers it",
    )
    add(
        "--missing",
        action="append",
        default=[],
        metavar="[COLUMN=]VALUE",
        help="a missing-value code, such as -999, or chol=0 for one column; may be repeated, and "
        "fit stores it in the model",
    )


def reading_options(args: argparse.Namespace) -> "ReadOptions":
    from .._tables.chunks import ReadOptions

    return ReadOptions(
        sep=args.sep,
        decimal=args.decimal,
        encoding=args.encoding,
        header=args.header,
        quotes=args.quotes,
        skip_rows=args.skip_rows,
        sheet=args.sheet,
        layer=args.layer,
        obsm=args.obsm,
        transpose=args.transpose,
        compensate=args.compensate,
        use_time=getattr(args, "use_time", False),
        missing=tuple(args.missing),
    )


def read_dataset(args: argparse.Namespace) -> "Dataset":
    from .._tables.training import Roles, read_training

    columns = args.label, args.domain, tuple(args.drop), tuple(args.categorical), args.weight
    if args.id is not None and not args.labels:
        raise ValueError("--id joins the table of --labels. To leave out a column, use --drop.")
    roles = Roles(*columns, args.task == "regression", tuple(args.labels), args.id, args.subject)
    roles = replace(roles, features=tuple(args.feature))
    return read_training(args.data, roles, reading_options(args))


def make_encoder(args: argparse.Namespace, data: "Dataset") -> "TableEncoder":
    from .._estimators.preprocessing.gene_encoder import GeneEncoder
    from .._estimators.preprocessing.table_encoder import TableEncoder

    if not hasattr(data.X, "dtypes"):
        encoder = GeneEncoder(data.columns, with_scale=not args.no_scale, arcsinh=args.arcsinh)
        return encoder.set_params(normalize=False) if args.no_normalize or args.obsm else encoder
    categorical, features = list(data.categorical) or None, list(data.features) or None
    scale = not args.no_scale
    return TableEncoder(categorical, features=features, with_scale=scale, arcsinh=args.arcsinh)
