"""Every kind of record in a file, with its fields. docs/file-format.md says what they mean.

The names here belong to the format. A new kind may be added, and so may a field that can be null,
which older files then read as. Any other change takes a new version and a migration.
"""

from .._base.native import Kernel
from .adaptation import Adapted, Alignment, SelfTraining, SharePull, Smoothing
from .fields import (
    BOOLEAN,
    INTEGER,
    LABELS,
    NUMBER,
    SPARSE_ROWS,
    TEXT,
    VALUE,
    AnyRows,
    Many,
    Maybe,
    OneOf,
    Type,
    floats,
    integers,
)
from .heads import (
    Blend,
    Chain,
    ExemplarHead,
    LeastSquaresHead,
    LinearHead,
    NearestHead,
    Temperature,
    WeightedSum,
)
from .model import Correction, Model
from .seen import ColumnSummaries, Doubt, HeldOut, Neighbors, Prior, Seen, SourceScore
from .steps import (
    AlignBatch,
    Arcsinh,
    CenterBatch,
    Damp,
    Expansion,
    Impute,
    Layer,
    LogNormalize,
    Quantiles,
    Scale,
    ScaleBatch,
    SparseQuantiles,
    Table,
)
from .svm import DistributionKernel, Machines, OddsHead, Summand, VotingHead

STEP, HEAD = OneOf("step"), OneOf("head")
ALL = [STEP, HEAD, SPARSE_ROWS]


def part(kind: str, cls: type, /, **fields: Type) -> OneOf:
    """A kind of record that has no alternatives."""
    ALL.append(OneOf(kind).add(kind, cls, **fields))
    return ALL[-1]


# What was seen of the sources.
HELD_OUT = part(
    "held_out",
    HeldOut,
    values=floats("n"),
    weights=floats("n"),
    domains=Maybe(integers("n")),
    whole_domains=BOOLEAN,
    factor=NUMBER,
    n_rows=Maybe(INTEGER),
    covered=Maybe(floats("m")),
    free_of_rows=Maybe(BOOLEAN),
)
NEIGHBORS = part(
    "neighbors",
    Neighbors,
    scale=floats("d"),
    rows=AnyRows("nd"),
    count=INTEGER,
    unit=NUMBER,
    free_of_rows=Maybe(BOOLEAN),
)
COLUMN_SUMMARIES = part(
    "column_summaries",
    ColumnSummaries,
    mean=floats("d"),
    deviation=floats("d"),
    kurtosis=floats("d"),
    lowest=floats("d"),
    highest=floats("d"),
    farthest=floats("d"),
    narrowest=floats("d"),
    widest=floats("d"),
    narrowest_class=floats("d"),
    n_rows=INTEGER,
    typical=Maybe(AnyRows("dk")),
    free_of_rows=Maybe(BOOLEAN),
    reliance=Maybe(floats("d")),
    most_missing=Maybe(floats("d")),
)
DOUBT = part(
    "doubt",
    Doubt,
    far_from=NUMBER,
    far_to=NUMBER,
    reliance=Maybe(floats("d")),
    lacking_from=NUMBER,
    lacking_to=NUMBER,
    least=NUMBER,
)
PRIOR = part("prior", Prior, bandwidth=NUMBER, of_offsets=NUMBER, of_function=NUMBER)
SOURCE_SCORE = part(
    "source_score", SourceScore, name=TEXT, median=NUMBER, lowest=NUMBER, highest=NUMBER
)
SEEN = part(
    "seen",
    Seen,
    held_out=HELD_OUT,
    neighbors=Maybe(NEIGHBORS),
    columns=Maybe(COLUMN_SUMMARIES),
    by_class=Maybe(Many(HELD_OUT)),
    doubt=Maybe(DOUBT),
    without_ids=Maybe(BOOLEAN),
    prior=Maybe(PRIOR),
    scores=Maybe(Many(SOURCE_SCORE)),
)

CORRECTION = part("correction", Correction, slope=NUMBER, steps=Many(STEP), n_rows=INTEGER)
MODEL = part(
    "model",
    Model,
    n_inputs=INTEGER,
    columns=Maybe(Many(TEXT)),
    steps=Many(STEP),
    head=Maybe(HEAD),
    classes=Maybe(LABELS),
    seen=Maybe(SEEN),
    correction=Maybe(CORRECTION),
)
KERNEL = part(
    "kernel",
    Kernel,
    name=TEXT,
    bandwidth=NUMBER,
    degree=INTEGER,
    coef0=NUMBER,
    origin=Maybe(floats("d")),
)

# Steps.
STEP.add("impute", Impute, fill=floats("d"))
STEP.add("scale", Scale, center=floats("d"), scale=floats("d"))
STEP.add("arcsinh", Arcsinh, cofactor=floats("d"))
STEP.add("log_normalize", LogNormalize, total=NUMBER)
STEP.add("damp", Damp, limit=NUMBER)
STEP.add("quantiles", Quantiles, knots=floats("dk"), free_of_rows=Maybe(BOOLEAN))
STEP.add("sparse_quantiles", SparseQuantiles, knots=AnyRows("dk"), free_of_rows=Maybe(BOOLEAN))
STEP.add(
    "table",
    Table,
    numeric=integers("a"),
    steps=Many(STEP),
    categorical=integers("b"),
    categories=Many(Many(TEXT)),
)
STEP.add("center_batch", CenterBatch)
STEP.add(
    "align_batch",
    AlignBatch,
    mean=floats("d"),
    variance=Maybe(floats("d")),
    floor=floats("d"),
    reach=Maybe(floats("d")),
)
STEP.add("scale_batch", ScaleBatch, with_scale=BOOLEAN, typical_scale=floats("d"))
STEP.add(
    "expansion",
    Expansion,
    kernel=KERNEL,
    rows=AnyRows("nd"),
    weights=floats("nq"),
    offset=floats("q"),
    free_of_rows=Maybe(BOOLEAN),
)
STEP.add("layer", Layer, weights=floats("dq"), bias=floats("q"))

# Heads.
SUMMAND = part("summand", Summand, kernel=KERNEL, weight=NUMBER, columns=Maybe(integers("k")))
MACHINES = part(
    "machines",
    Machines,
    summands=Many(SUMMAND),
    rows=AnyRows("nd"),
    labels=integers("n"),
    alpha=floats("nc"),
    offset=floats("cc"),
)
DISTRIBUTIONS = part(
    "distribution_kernel",
    DistributionKernel,
    name=TEXT,
    bandwidth=NUMBER,
    degree=INTEGER,
    pooling=NUMBER,
    embedding=KERNEL,
    rows=floats("nd"),
    means=floats("nm"),
    inner=floats("mm"),
)
HEAD.add("linear", LinearHead, weights=floats("dc"), bias=floats("c"))
HEAD.add("nearest", NearestHead, features=floats("nd"), labels=VALUE, n_classes=INTEGER)
HEAD.add("least_squares", LeastSquaresHead, weights=floats("d"), mean=NUMBER)
HEAD.add(
    "exemplars",
    ExemplarHead,
    weights=floats("nd"),
    bias=floats("n"),
    labels=integers("n"),
    count=INTEGER,
)
HEAD.add("odds", OddsHead, machines=MACHINES, log_odds_per_margin=NUMBER)
HEAD.add("votes", VotingHead, machines=MACHINES, domains=integers("n"), distributions=DISTRIBUTIONS)
HEAD.add("temperature", Temperature, head=HEAD, factor=NUMBER, offsets=Maybe(floats("c")))
HEAD.add("sum", WeightedSum, members=Many(HEAD), weights=floats("m"), constant=NUMBER)
HEAD.add("chain", Chain, steps=Many(STEP), head=HEAD)
HEAD.add(
    "blend", Blend, members=Many(HEAD), weights=floats("m"), leading=INTEGER, smallest_batch=INTEGER
)

# Adapting to the batch.
ALL.append(REFINEMENT := OneOf("refinement"))
REFINEMENT.add(
    "alignment",
    Alignment,
    head=HEAD,
    weight=NUMBER,
    shares=floats("c"),
    reach=NUMBER,
    full_rows=NUMBER,
)
REFINEMENT.add("self_training", SelfTraining, weight=NUMBER, rounds=INTEGER)
REFINEMENT.add("smoothing", Smoothing, weight=NUMBER)
REFINEMENT.add("share_pull", SharePull, shares=floats("c"), slack=NUMBER, usual_rows=NUMBER)
HEAD.add(
    "adapted", Adapted, head=HEAD, refinements=Many(REFINEMENT), extents=floats("r"), factor=NUMBER
)
