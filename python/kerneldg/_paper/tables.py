"""Our figures beside the paper's, as text."""

from collections.abc import Sequence

from .._base.result_table import aligned
from .images import FOLDS, ImageResult
from .published import DECAF6_COLUMNS, PRIORS, TABLE_3
from .synthetic import AuthorsResult, SyntheticResult

SYNTHETIC_PROTOCOL = """\
Table 3, synthetic data: percent correct on the target, by the two sources' class priors.
As in the paper, parameters are validated on one LABELLED sample of the target and tested on
another. That needs target labels, so these are not scores on a wholly unseen domain."""


def _row(label: str, values: Sequence[float]) -> list[str]:
    return [label, *(f"{value:.1f}" for value in (*values, sum(values) / len(values)))]


def synthetic_table(result: SyntheticResult) -> str:
    """For each method, the mean and standard deviation over the draws, and the paper's figure."""
    rows = [["priors", *PRIORS, "mean"]]
    for name, accuracy in result.accuracy.items():
        rows.append(_row(name, accuracy.mean(axis=1).tolist()))
        if (draws := accuracy.shape[1]) > 1:
            rows.append(_row("  sd", accuracy.std(axis=1, ddof=1).tolist()))
        rows.append(_row("  paper", TABLE_3[name]))
    title = "The paper's protocol"
    if result.scaled:
        title = "DomainScaler in front of every method, which the paper does not mention"
    return "\n".join([f"{title} (draws: {draws})", *aligned(rows)])


def authors_table(result: AuthorsResult) -> str:
    """For each method, our accuracy on each file, and Table 3's under equal class priors."""
    rows = [["file", *result.files, "paper a,a"]]
    for name, accuracy in result.accuracy.items():
        rows.append([name, *(f"{value:.1f}" for value in (*accuracy, TABLE_3[name][0]))])
    rows.append(["largest domain mean", *(f"{mean:.2g}" for mean in result.largest_mean), "-"])
    notes = [
        "Percent correct on domain 5. As in the authors' demo, domains 1 and 2 train, and the",
        "labels of 3 and 4 choose the parameters. The paper's column is from other rows: those",
        "of its Table 2.",
    ]
    return "\n".join([*notes, "", *aligned(rows)])


def image_table(result: ImageResult) -> str:
    """For each method, our accuracy and the paper's, under a note on how they differ."""
    benchmark, (n_rows, n_columns) = result.benchmark, result.shape
    columns = [benchmark.targets.index(target) for target in result.targets]
    rows = [["target", *result.targets, "mean"]]
    for name, accuracy in result.accuracy.items():
        rows.append(_row(name, accuracy.tolist()))
        rows.append(_row("  paper", [benchmark.paper[name][column] for column in columns]))
    notes = [
        f"{benchmark.title}: percent correct, on {n_rows:,} rows of {n_columns:,} features.",
        f"Every parameter is chosen on {FOLDS} folds of the source rows, the dimension too,",
        "of which the paper reports the one that tests best.",
    ]
    for name in benchmark.validated_once:
        if name in result.accuracy:
            notes.append(f"{name} is validated on one 70:30 split instead, as in the paper.")
    if n_columns != DECAF6_COLUMNS:
        notes.append("These are not the paper's DeCAF6 features, so its rows are not comparable.")
    return "\n".join([*notes, "", *aligned(rows)])
