"""Table 3: two source domains of the synthetic data, under nine pairs of class priors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from .._base import Array
from .._base.checks import check_number
from .._base.system import progress_bar
from .._estimators.preprocessing.domain_scaler import DomainScaler
from ..datasets import make_synthetic
from .methods import paper_methods, pick_methods
from .published import PRIORS, TABLE_3
from .sample import LabelledRows, concatenate
from .selection import choose, fit, percent_correct

PLOTTED = ("SCA", "CIDG", "MDA")
_TARGET = 3


class Draw(NamedTuple):
    """The sources, and two independent samples of the target."""

    source: LabelledRows
    validation: LabelledRows
    test: LabelledRows


class Subplot(NamedTuple):
    """Source and test rows in two dimensions."""

    title: str
    source: LabelledRows
    test: LabelledRows


@dataclass(frozen=True, eq=False)
class SyntheticResult:
    """`accuracy` is percent correct by method, of shape (priors, draws).

    `panels` holds the first draw, by priors: its input, then each projection in `PLOTTED`.
    """

    scaled: bool
    accuracy: dict[str, Array]
    panels: dict[str, list[Subplot]]


def make_draw(priors: str, seed: Sequence[int], *, scaled: bool) -> Draw:
    """Draw the rows. If `scaled`, each domain and each target sample loses its own mean."""
    rng = np.random.default_rng(seed)
    first, second = (
        LabelledRows(*make_synthetic(priors.split(","), random_state=rng)) for _ in range(2)
    )
    source = first[first.domain != _TARGET]
    targets = [sample[sample.domain == _TARGET] for sample in (first, second)]
    if scaled:
        scaler = DomainScaler()
        X = scaler.fit_transform(source.X, source.y, groups=source.domain)
        source = LabelledRows(X, source.y, source.domain)
        targets = [LabelledRows(scaler.transform(t.X), t.y, t.domain) for t in targets]
    return Draw(source, *targets)


def run_synthetic(
    methods: Sequence[str] | None = None,
    *,
    scaled: bool,
    draws: int,
    seed: int = 0,
    quick: bool = False,
    progress: bool = False,
) -> SyntheticResult:
    """Train on the sources, choose on one labelled target sample, and test on the other.

    Parameters
    ----------
    methods : sequence of str, optional
        Rows of Table 3; all by default.
    scaled : bool
        Put `DomainScaler` in front of every method. The rows drawn do not depend on it.
    draws : int
        How often to draw the data for each pair of priors.
    seed : int
        Decides the rows.
    quick : bool
        Search thinned grids.
    progress : bool
        Show a progress bar.

    Returns
    -------
    SyntheticResult
    """
    check_number("draws", draws, 1, integer=True)
    check_number("seed", seed, 0, integer=True)
    names, known = pick_methods(methods, TABLE_3), paper_methods(n_components=2, quick=quick)
    accuracy = {name: np.empty((len(PRIORS), draws)) for name in names}
    panels = {}
    label = "with DomainScaler" if scaled else "paper's protocol"
    with progress_bar(len(PRIORS) * draws * len(names), label, progress) as advance:
        for (column, priors), draw in product(enumerate(PRIORS), range(draws)):
            source, validation, test = make_draw(priors, (seed, column, draw), scaled=scaled)
            seen = concatenate([source, validation])
            split = np.flatnonzero(seen.domain != _TARGET), np.flatnonzero(seen.domain == _TARGET)
            if draw == 0:
                panels[priors] = [Subplot(f"priors {priors}: input", source, test)]
            for name in names:
                model = fit(known[name], choose(known[name], seen, [split]), source)
                accuracy[name][column, draw] = score = percent_correct(model, test)
                if draw == 0 and name in PLOTTED:
                    shown = (
                        LabelledRows(model.transform(s.X), s.y, s.domain) for s in (source, test)
                    )
                    title = f"{name} {score:.1f}% (paper {TABLE_3[name][column]:.1f}%)"
                    panels[priors].append(Subplot(title, *shown))
                advance()
    return SyntheticResult(scaled, accuracy, panels)
