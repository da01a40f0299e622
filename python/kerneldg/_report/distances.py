"""The map of the maximum mean discrepancy between domains."""

import numpy as np

from .._base import Array
from .._diagnostics.distances import domain_mmd
from .markup import aside, crowded, escape, name, table, text
from .study import Study
from .style import SHADES

_SAMPLE_ROWS = 6000  # time is quadratic in them
_MOST_DRAWN = 40  # as many labelled cells as fit across the page
_MOST_NUMBERED = 12


def distances_section(study: Study) -> str:
    k = len(study.domains)
    max_rows = max(_SAMPLE_ROWS, 2 * k)
    try:
        mmd = domain_mmd(study.X, study.domain_of_row, max_rows=max_rows)
    except (ValueError, MemoryError) as error:
        return f"<p>The distances could not be computed: {escape(error)}</p>"
    remoteness = mmd.values.sum(axis=1) / (k - 1)
    order = np.argsort(-remoteness, kind="stable")
    drawn = order[np.linspace(0, k - 1, min(k, _MOST_DRAWN)).round().astype(int)]

    finding = ""
    if k > 2 and np.ptp(remoteness) > 0:
        finding = (
            f"<p>The domain least like the others is <b>{text(study.domains[order[0]])}</b>, at a "
            f"mean distance of {remoteness[order[0]]:.2f}. The median domain is at "
            f"{np.median(remoteness):.2f}.</p>"
        )
    # Under the RBF kernel, sampling adds at most 1/n + 1/n to the expected square.
    typical = int(min(np.median(study.sizes), max_rows / k))
    chance = np.sqrt(2 / typical)
    caption = (
        "The maximum mean discrepancy (MMD) between the features of each pair of domains, the most "
        "remote first. It is 0 for identical domains. A different mix of outcomes sets domains "
        f"apart, and so does chance: between samples of {typical:,} rows, by up to about "
        f"{chance:.2f}. {escape(' '.join(mmd.notes))}"
    )
    if len(drawn) < k:
        caption += f" Drawn are {len(drawn)} of {k:,} domains, evenly spaced in that order."
    names = [study.domains[i] for i in drawn]
    return finding + _heat_map(mmd.values[np.ix_(drawn, drawn)], names, chance) + aside(caption)


def _heat_map(values: Array, names: list[object], chance: float) -> str:
    """The shades go to at least twice what chance gives, so that chance alone is not dark."""
    numbered, top = len(names) <= _MOST_NUMBERED, max(values.max(), 2 * chance)
    shades = np.rint(values / top * (len(SHADES) - 1)).astype(int)
    form = '<td class="s{}">{:.2f}</td>' if numbered else '<td class="s{}" title="{:.2f}"></td>'
    rows = [(name(each), map(form.format, shades[i], values[i])) for i, each in enumerate(names)]
    kind = "map" if numbered else "map dense"
    if not numbered or crowded(names):
        kind += " upright"
    ramp = "".join(f'<i class="s{shade}"></i>' for shade in range(len(SHADES)))
    key = f'<p class="ramp">0 {ramp} {top:.2f}</p>'
    return table(["", *map(name, names)], rows, kind) + key
