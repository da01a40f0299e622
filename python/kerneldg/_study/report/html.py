"""Pieces of HTML, and the page round them. A user's text enters only through `escape`."""

import html
import math
import re
from collections.abc import Iterable, Sequence

from ..._base.text import shorten
from ..comparison import Comparison

# The page's colours and style sheet.


# One for each group of dots, then a grey for all other groups. The first two, which are all that
# two classes need, stay distinct to colour-blind readers.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#d62728", "#8e5bbf"),
    *("#8c564b", "#56c4e9", "#e377c2", "#a8b818", "#222222"),
    "#cfd3d8",
)
# The heat map's steps from pale to dark, as lightness in percent.
SHADES = tuple(range(98, 25, -6))
_DARK = 52  # below this, white figures are easier to read than black

_LAYOUT = """
body{max-width:900px;margin:2rem auto;padding:0 1rem;font:15px/1.5 system-ui,sans-serif;
color:#1c2128;background:#fff;overflow-wrap:anywhere;print-color-adjust:exact}
h1{font-size:1.6rem;margin:0}
h2{font-size:1.15rem;margin:2.2rem 0 .7rem}
p,ul{margin:.6rem 0}
.aside{color:#57606a;font-size:.88rem;margin:.5rem 0 1.3rem}
#verdict{background:#f1f6fb;border-left:4px solid #0072b2;padding:.9rem 1.2rem .5rem}
#verdict h2{margin:0}
#verdict .aside,#verdict ul{color:#57606a;font-size:.88rem;margin:.6rem 0}
.lead{font-size:1.35rem}
table{border-spacing:0;font-size:.88rem;font-variant-numeric:tabular-nums;white-space:nowrap}
th,td{padding:.25rem .7rem;text-align:right}
th:first-child{text-align:left}
tbody th{font-weight:400}
.grid{overflow:auto;max-height:32rem;width:fit-content;max-width:100%;border:1px solid #d0d7de}
.grid tbody tr+tr>*{border-top:1px solid #eaeef2}
.grid thead th{position:sticky;top:0;background:#eef1f4;z-index:1}
.grid tbody th{position:sticky;left:0;background:#fff}
.grid thead th:first-child{left:0;z-index:2}
.top{font-weight:700}
.nil{background:#fdf0d5}
.ends{display:flex;justify-content:space-between;font-weight:400}
.strip{display:block}
.strip circle{fill:#0072b2;opacity:.45}
.strip path{stroke:#1c2128;stroke-width:2}
.map{overflow-x:auto}
.map table{border-spacing:1px}
.map th{font-weight:400;text-align:center;vertical-align:bottom}
.map tbody th{text-align:right;vertical-align:middle}
.map td{text-align:center;padding:.5rem;width:5.5rem}
.map.upright td{width:auto}
.upright thead th{vertical-align:bottom}
.grid.upright{max-height:42rem}
.upright thead th+th bdi{display:inline-block;writing-mode:vertical-rl;rotate:180deg}
.dense table{font-size:11px;line-height:15px}
.dense td,.dense thead th{padding:0;min-width:15px}
.dense tbody th{padding:0 .4rem 0 0}
.ramp{font-size:.88rem}
.ramp i{display:inline-block;width:14px;height:11px}
.pair{display:grid;grid-template-columns:repeat(auto-fit,minmax(300px,1fr));gap:20px}
.trio{display:grid;grid-template-columns:repeat(auto-fit,minmax(270px,1fr));gap:8px}
.trio svg{font-size:18px}
.trio figcaption{flex-direction:column;padding-left:17%}
.beside{display:flex;flex-wrap:wrap;gap:1rem 2rem;align-items:flex-start}
.beside>*{max-width:100%}
.map.tight td{width:auto;min-width:2.2rem;padding:.3rem .4rem}
.wide{overflow-x:auto}
.wide figure{min-width:640px}
.words,#columns th{text-align:left}
.words{white-space:normal;overflow-wrap:normal}
.whole{display:inline-block;width:max-content;max-width:22rem;white-space:normal}
.bar{background:#eaeef2}
.rule{stroke:#eaeef2}
.curve{fill:none;stroke-width:2.2;stroke-linejoin:round}
.span{stroke:#0072b2;stroke-width:1.5}
.figures{dominant-baseline:central;fill:#57606a}
.wide circle{opacity:1}
.thin .span{stroke:#a9cfe5}
.thin circle{fill:#003c5f}
.off .span{stroke:#d62728}
.off circle{fill:#d62728}
.wide+.grid{margin-top:1rem}
.mean .span{stroke:#1c2128;stroke-width:4}
.mean circle{fill:#1c2128}
.new .span{stroke:#e69f00;stroke-width:9}
.mean .tick,.new .tick{font-weight:700}
svg text{unicode-bidi:isolate}
details{margin:.4rem 0}
details[open]{margin-bottom:1rem}
summary{cursor:pointer;font-weight:700;margin-bottom:.4rem}
blockquote{margin:0;padding:.1rem 1.2rem;border-left:4px solid #d0d7de}
dt{font-weight:700;font-size:.88rem}
dd{margin:0 0 .7rem}
pre{margin:0;white-space:pre-wrap;font-size:.82rem;max-height:16rem;overflow:auto}
figure{margin:0}
figure+.grid,.pair+.grid{margin-top:1rem}
figure svg{display:block;width:100%;font-size:13px}
figure circle{opacity:.7}
.frame{fill:none;stroke:#d0d7de}
.limit{stroke:#1c2128;stroke-dasharray:4 3}
.axis{text-anchor:middle;fill:#57606a}
.tick{text-anchor:end;dominant-baseline:central}
figcaption{display:flex;flex-wrap:wrap;gap:0 .9rem;font-size:.88rem;margin-top:.3rem}
figcaption b{width:100%}
figcaption i{display:inline-block;width:10px;height:10px;border-radius:50%;margin-right:.3rem}
@media print{.grid,pre{max-height:none;overflow:visible}figure,.map{break-inside:avoid}}
"""

STYLE = (
    _LAYOUT
    + "".join(f".c{i}{{fill:{colour};background:{colour}}}" for i, colour in enumerate(COLOURS))
    + "".join(f".k{i}{{stroke:{colour}}}" for i, colour in enumerate(COLOURS))
    + "".join(
        f".s{i}{{background:hsl(208,65%,{light}%){';color:#fff' if light < _DARK else ''}}}"
        for i, light in enumerate(SHADES)
    )
)


# Pieces of HTML. A user's text enters the page only through `escape`.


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


# What every page has round its sections.


# The browser itself then refuses scripts and requests, whatever the page holds.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def document(title: str, about: str, sections: Iterable[tuple[str, str, str]]) -> str:
    """All but the title is markup. A section is an id, a heading, and a body or nothing."""
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title><style>{STYLE}</style></head><body>",
            f"<h1>{text(title)}</h1>",
            aside(about),
            *(
                f'<section id="{key}"><h2>{heading}</h2>\n{body}</section>'
                for key, heading, body in sections
                if body
            ),
            "</body></html>\n",
        ]
    )
