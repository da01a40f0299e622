"""The page of `kerneldg check`."""

from collections.abc import Sequence

from .._base.text import counted
from .._diagnostics.shift_report import LEGEND
from .._diagnostics.site_check import SiteCheck
from .._diagnostics.user_columns import percent
from .document import document
from .markup import aside, bullets, cell, escape, name, table, text
from .shift_figures import novelty_histogram, shift_bars

# With these, a page stays below 2 MB.
_MOST_SITES, _MOST_COLUMNS = 50, 100
_NAMED_COLUMNS = 3


def _overview(checks: Sequence[SiteCheck], notes: Sequence[str]) -> str:
    alarms = sum(check.alarm is not None for check in checks)
    lead = "The answers for these rows may be wrong." if alarms else "No alarm."
    if alarms and len(checks) > 1:
        lead = f"The answers may be wrong at {alarms:,} of {len(checks):,} sites."
    rows = []
    for check in checks:
        named = ", ".join(map(name, check.shifted[:_NAMED_COLUMNS])) or "none"
        if (more := len(check.shifted) - _NAMED_COLUMNS) > 0:
            named += f" and {more:,} more"
        cells = [
            cell(f"{check.n_rows:,}"),
            cell("&ndash;" if check.novel is None else escape(percent(check.novel))),
            cell("yes", "nil top") if check.alarm else cell("no"),
            cell(f"{len(check.notes):,}"),
            cell(named),
        ]
        rows.append((name(check.name), cells))
    headings = ["Site", "Rows", "Novel", "Alarm", "Notes", "Columns with a shift above 1"]
    caption = (
        "A novel row is further out than 99% of the rows of held-out training sites. No labels "
        "were used, so a site may look ordinary and still be predicted badly."
    )
    if len(checks) > _MOST_SITES:
        caption += f" Only the first {_MOST_SITES} sites are shown in detail."
    return f'<p class="lead">{lead}</p>{table(headings, rows)}{aside(caption)}{bullets(notes)}'


def _site(check: SiteCheck) -> str:
    rows, n_shifted = [], len(check.shifted)
    for i, (column, size, *others) in enumerate(check.cells()[:_MOST_COLUMNS]):
        first = cell(escape(size), "nil" if i < n_shifted else "")
        rows.append((name(column), [first, *(cell(escape(each)) for each in others)]))
    caption = escape(LEGEND)
    if (more := len(check.table.index) - _MOST_COLUMNS) > 0:
        caption += f" Not shown: {counted(more, 'column')} that shifted less."
    return (
        f"<p>{escape(check.summary)} {escape(check.verdict)}</p>{bullets(check.notes)}"
        f'<div class="pair">{shift_bars(check.table)}{novelty_histogram(check.novelty)}</div>'
        + table(["column", *check.table.columns], rows)
        + aside(caption)
    )


def render_shift(
    checks: Sequence[SiteCheck], *, title: str, model: str, notes: Sequence[str] = ()
) -> str:
    """A self-contained HTML page, with the most worrying sites first."""
    checks = sorted(checks, key=lambda check: (check.alarm is None, -(check.novel or 0)))
    sections = [
        (f"site{i}", text(check.name), _site(check)) for i, check in enumerate(checks[:_MOST_SITES])
    ]
    about = f"How these rows differ from those that <b>{text(model)}</b> was trained on."
    return document(title, about, [("verdict", "Verdict", _overview(checks, notes)), *sections])
