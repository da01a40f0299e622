"""Options that several commands share, the methods and scorers that they name, and checks."""

import argparse
import ast
import difflib
import shlex
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sklearn import metrics

from .._base.text import listed
from .._holdout.scoring import ONE_SIDED, scorer_about

# The methods that the command line offers, by name.


# Short names for classes of the public API. Any public classifier goes by its own name too.
METHODS = {
    "auto": "AutoClassifier",
    "mda": "MDA",
    "mdacv": "MDACV",
    "kfd": "KFD",
    "cidg": "CIDG",
    "sca": "SCA",
    "dica": "DICA",
    "marginal": "MarginalTransferClassifier",
    "multiple-kernel": "MultipleKernelClassifier",
    "exemplar-svm": "LowRankExemplarSVM",
    "ccsa": "CCSA",
    "svm": "PooledSVMClassifier",
    "logistic": "PooledLogisticClassifier",
}
DEFAULT_METHOD = "auto"
DEFAULT_COMPARED = ("mda",)
# For --task regression: the class, and the parameters that make it a regressor.
REGRESSORS: dict[str, tuple[str, dict[str, str]]] = {
    "auto": ("AutoRegressor", {}),
    "dica": ("DICA", {"target": "continuous"}),
    "ridge": ("PooledRidgeRegressor", {}),
}
NAMES = tuple(METHODS | REGRESSORS)
# The baselines of `compare` that `fit` can save.
_DEPLOYED = {"pooled SVM": "svm", "pooled logistic": "logistic", "pooled ridge": "ridge"}


def class_of(name: str) -> Any:
    """The classifier that a lower-case name stands for, or None."""
    from sklearn.base import BaseEstimator, is_classifier

    package = import_module("kerneldg")
    public = METHODS.get(name) or {own.lower(): own for own in package.__all__}.get(name)
    found = getattr(package, public) if public else None
    with suppress(TypeError):  # one that has no default for some parameter
        if isinstance(found, type) and issubclass(found, BaseEstimator) and is_classifier(found()):
            return found
    return None


def _regressor(name: str) -> Any:
    if name not in REGRESSORS:
        raise ValueError(
            f"The method {name} predicts classes. --task regression has {', '.join(REGRESSORS)}."
        )
    public, parameters = REGRESSORS[name]
    return getattr(import_module("kerneldg"), public)(**parameters)


def make(
    name: str,
    *,
    weighted: bool = False,
    class_weight: str | None = None,
    task: str = "classification",
) -> Any:
    """The named estimator, with its default parameters. It must take the weights asked for."""
    if task == "regression":
        if class_weight:
            raise ValueError("--class-weight needs classes, and --task regression has none.")
        return _regressor(name)
    if name in REGRESSORS.keys() - METHODS.keys():
        raise ValueError(f"The method {name} predicts an amount, so it needs --task regression.")
    estimator = class_of(name)()
    if (weighted or class_weight) and "class_weight" not in estimator.get_params():
        able = [other for other in METHODS if "class_weight" in class_of(other)().get_params()]
        raise ValueError(
            f"The method {name} takes no --weight or --class-weight. These do: {', '.join(able)}."
        )
    return estimator.set_params(class_weight=class_weight) if class_weight else estimator


def how_to_deploy(result: Any, scoring: str | None, positive: str | None) -> list[str]:
    """A line on fitting the winner of a comparison, if it is a baseline. `scoring` led it."""
    from .._files.contents import rows_foreseen
    from .._holdout.scoring import ONE_SIDED

    if result.best not in result.baselines:
        return []
    means = dict(zip(result.methods, result.mean, strict=True))
    able = [name for name in means if name in _DEPLOYED or name not in result.baselines]
    best = max(able, key=means.__getitem__)
    lead = f"To deploy {best},"
    if best != result.best:
        lead = f"{result.best} cannot be saved. To deploy {best}, the best that can,"
    options = ["--method", _DEPLOYED.get(best, best)]
    if (classifier := class_of(options[1])) and rows_foreseen(classifier()):
        options.append("--keep-training-data")
    if best in _DEPLOYED and scoring is not None:
        options += ["--param", f"scoring={scoring}"]
        if scoring in ONE_SIDED and positive is not None:
            options += ["--param", f"pos_label={positive}"]
    return [f"{lead} run `kerneldg fit` on the same data with {shlex.join(options)}."]


def set_parameters(methods: Mapping[str, Any], given: Collection[tuple[str, Any]]) -> None:
    """Give each --param to all the methods that have it, which at least one must."""
    from sklearn.base import is_classifier

    for name, value in given:
        able = [method for method in methods.values() if name in method.get_params()]
        if not able:
            known = "; ".join(
                f"{own} has {', '.join(m.get_params())}" for own, m in methods.items()
            )
            raise ValueError(f"--param {name} is no parameter of that method: {known}.")
        for method in able:
            classified = is_classifier(method)
            if is_classifier(method.set_params(**{name: value})) != classified:
                raise ValueError(f"--param {name}={value} changes what is predicted. Use --task.")


# From --scoring and --positive to a scorer. Labels are text, so 1 is never one of them.


def make_scoring(
    text: str, positive: str | None, classes: list[str]
) -> tuple[dict[str, Any], list[str]]:
    """What to give `compare` as scoring, and notes for the reader of its scores."""
    names = list(dict.fromkeys(filter(None, map(str.strip, text.split(","))))) or [text]
    for name in names:
        if name not in (known := metrics.get_scorer_names()):
            near = did_you_mean(name, known)
            raise ValueError(f"--scoring {name!r} is not one of scikit-learn's scorers.{near}")
    if not ONE_SIDED.keys() & names:
        if positive is not None:
            raise ValueError(f"--positive applies only to --scoring {', '.join(ONE_SIDED)}.")
        return {name: name for name in names}, []
    if positive is None and classes in (["0", "1"], ["-1", "1"]):
        positive = "1"
    scorers = {n: _one_sided(n, positive, classes) if n in ONE_SIDED else n for n in names}
    return scorers, [f"The positive class is {positive!r}."]


def _one_sided(name: str, positive: str | None, classes: list[str]) -> Any:
    if not classes:
        raise ValueError(f"--scoring {name} needs classes, and --task regression has none.")
    if len(classes) != 2:
        other = "roc_auc_ovr" if name == "average_precision" else f"{name}_macro"
        raise ValueError(f"--scoring {name} needs two classes, not {len(classes)}. Try {other}.")
    if positive not in classes:
        raise ValueError(f"--scoring {name} needs --positive, with one of {listed(classes)}.")
    return scorer_about(name, positive)


# Options that several subcommands share, and the checks of their values.


if TYPE_CHECKING:
    from .._estimators.preprocessing.table_encoder import TableEncoder
    from .._tables.chunks import ReadOptions
    from .._tables.training import Dataset

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def add_command(
    commands: Any,
    name: str,
    run: Callable[[argparse.Namespace], None],
    summary: str,
    *examples: str,
) -> argparse.ArgumentParser:
    """Add a subcommand whose help ends in examples."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=textwrap.fill(run.__doc__ or summary, 78),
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
        help="replace any file, and not only an earlier output of the same kind",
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


def method_name(text: str) -> str:
    name = text.strip().lower().replace("_", "-")
    if name not in NAMES and class_of(name) is None:
        near = did_you_mean(name, NAMES)
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(NAMES)}.{near}")
    return name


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
    group = parser.add_argument_group("columns, by name, by position from 1, or 'last'")
    group.add_argument("--label", required=True, metavar="COLUMN", help="what to predict")
    group.add_argument("--domain", metavar="COLUMN", help="each row's site (default: its file)")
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
    add_column_list(group, "--categorical", "columns whose numbers are codes, not amounts")
    group.add_argument(
        "--no-scale",
        action="store_true",
        help="leave numbers as they are, for columns that share a unit, such as pixels",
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
        help="regression takes the label as an amount, such as an age (default: %(default)s)",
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


def make_methods(names: Iterable[str], args: argparse.Namespace) -> dict[str, Any]:
    weights = {"weighted": args.weight is not None, "class_weight": args.class_weight}
    methods = {name: make(name, task=args.task, **weights) for name in names}
    set_parameters(methods, args.param)
    if args.use_target_batch:
        if not any("use_target_batch" in method.get_params() for method in methods.values()):
            raise ValueError("--use-target-batch is for the method auto, with classes.")
        set_parameters(methods, [("use_target_batch", True)])
    return methods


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
        help="another way to write a gap, such as -999, or chol=0 for one column; may be repeated",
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
        compensate=bool(args.compensate),
        use_time=getattr(args, "use_time", False),
        missing=tuple(args.missing),
    )


def read_dataset(args: argparse.Namespace) -> "Dataset":
    from .._tables.training import Roles, read_training

    columns = args.label, args.domain, tuple(args.drop), tuple(args.categorical), args.weight
    if args.id is not None and not args.labels:
        raise ValueError("--id joins the table of --labels. To leave out a column, use --drop.")
    roles = Roles(*columns, args.task == "regression", tuple(args.labels), args.id)
    return read_training(args.data, roles, reading_options(args))


def make_encoder(args: argparse.Namespace, data: "Dataset") -> "TableEncoder":
    from .._estimators.preprocessing.gene_encoder import GeneEncoder
    from .._estimators.preprocessing.table_encoder import TableEncoder

    if not hasattr(data.X, "dtypes"):
        return GeneEncoder(data.columns, with_scale=not args.no_scale, arcsinh=args.arcsinh)
    text = [name for name, dtype in data.X.dtypes.items() if dtype.kind != "f"]
    return TableEncoder(text, with_scale=not args.no_scale, arcsinh=args.arcsinh)
