"""Pieces of HTML. A user's text enters the page only through `escape`."""

import html
import math
import re
from collections.abc import Iterable, Sequence

from .._base.text import shorten
from .._compare.comparison import Comparison

# Control characters, which HTML forbids, and the surrogates that stand for undecodable bytes in a
# file name, which UTF-8 cannot hold.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST_LEVEL_HEADINGS = 70  # characters over all columns that fit across the page
_SHORT_HEADING = 6  # no wider than the numbers under it
SHARES = ("accuracy", "balanced_accuracy")
_SCORE_WORDS = {"neg": "negated", "roc": "ROC", "auc": "AUC", "f1": "F1", "r2": "R\u00b2"}


def escape(value: object) -> str:
    """Any value as inert text, fit for an element or a quoted attribute."""
    return html.escape(_UNWRITABLE.sub("\ufffd", str(value)))


def text(value: object) -> str:
    """A value in full, isolated so that right-to-left text does not reorder its neighbours."""
    return f"<bdi>{escape(value)}</bdi>"


def name(value: object) -> str:
    """A value cut to fit a cell, with the whole of it as a tooltip."""
    short = shorten(value)
    if short == str(value):
        return text(value)
    return f'<bdi title="{escape(value)}">{escape(short)}</bdi>'


def wrapped(value: object) -> str:
    """A value in full, on as many lines of a cell as it needs. Cut names can look alike."""
    return f'<bdi class="whole">{escape(value)}</bdi>'


def score_name(scoring: str) -> str:
    """A scorer's name as a reader would write it, in plain text."""
    return " ".join(_SCORE_WORDS.get(word, word) for word in scoring.split("_"))


def amount(value: float) -> str:
    """A number in the user's unit, to four figures or a whole number, and a dash for none."""
    if not math.isfinite(value):
        return "&ndash;"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value + 0.0:.4g}"


def share(value: float) -> str:
    """A percentage, and a dash for none."""
    return f"{abs(value):.1%}" if math.isfinite(value) else "&ndash;"


def _decimals(value: float) -> str:
    """Three decimals, unless the score's unit makes those too few or too many."""
    return f"{value:.3f}" if 1e-3 <= abs(value) < 100 or abs(value) < 1e-15 else amount(value)


def score(value: float, scoring: str) -> str:
    """An accuracy as a percentage, any other score as it is, and a dash for none."""
    if not math.isfinite(value):
        return "&ndash;"
    return f"{value:.1%}" if scoring in SHARES else _decimals(value)


def gap(value: float, result: Comparison) -> str:
    """A difference between scores, as precise as they are; between accuracies, in points."""
    if result.scoring in SHARES:
        return f"{100 * value:+.1f}"
    power = math.floor(math.log10(size)) if 0 < (size := abs(result.mean).max()) < math.inf else 0
    return f"{value:+,.{max(0, min(3, 4 - power), 2 - power)}f}"


def gap_unit(scoring: str) -> str:
    """What follows a `gap` in a sentence."""
    return " points" if scoring in SHARES else ""


def aside(markup: str) -> str:
    """A paragraph on how to read what is beside it."""
    return f'<p class="aside">{markup}</p>'


def bullets(notes: Iterable[str]) -> str:
    """Plain sentences as a list, or nothing if there are none."""
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    return f"<ul>{items}</ul>" if items else ""


def cell(markup: str, kind: str = "") -> str:
    """A table's cell, of an optional CSS class."""
    return f'<td class="{kind}">{markup}</td>' if kind else f"<td>{markup}</td>"


def crowded(names: Sequence[object]) -> bool:
    """Whether these column headings should be turned upright to save width."""
    longest = max(len(shorten(each)) for each in names)
    return longest > _SHORT_HEADING and longest * len(names) > _LONGEST_LEVEL_HEADINGS


def table(
    headings: Iterable[str], rows: Iterable[tuple[str, Iterable[str]]], kind: str = "grid"
) -> str:
    """A table that scrolls if it is large. Each row is its heading and its `cell`s."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join(f"<tr><th>{heading}</th>{''.join(cells)}</tr>" for heading, cells in rows)
    return (
        f'<div class="{kind}" tabindex="0"><table><thead><tr>{head}</tr></thead>\n'
        f"<tbody>{body}</tbody></table></div>"
    )
