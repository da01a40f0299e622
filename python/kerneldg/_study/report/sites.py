"""The sections on each held-out domain: its calibration, and what local labels would gain."""

from collections.abc import Sequence

from ..by_site import (
    LABELS,
    SiteCalibration,
    SiteGain,
    calibration_finding,
    mean_gain,
    worst_first,
)
from ..comparison import Comparison, best_gains, calibrations
from .charts import Estimate, interval_rows, tick_text
from .data import Study
from .html import amount, aside, bullets, cell, name, share, table, text, wrapped

_MOST_LISTED, _MOST_DRAWN = 100, 20
_SCORES = {"accuracy": "Accuracy", "log_loss": "Log loss", "rmse": "RMSE"}


def _target(study: Study, positive: object) -> int:
    return study.classes.index(positive) if positive in study.classes else 1


def _figures(score: str, gain: SiteGain) -> tuple[str, str, str]:
    """Before, after and the change."""
    before, after = gain.before[score], gain.after[score]
    if score == "accuracy":
        return share(before), share(after), f"{100 * (after - before):+.1f} points"
    if score == "log_loss":
        return f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f}"
    return amount(before), amount(after), "+" * (after > before) + amount(after - before)


def site_findings(result: Comparison, study: Study, positive: object) -> str:
    """For the verdict, since a domain can score well and still be told the wrong risks."""
    words = ""
    for method, sites in calibrations(result, _target(study, positive)):
        if (worst := worst_first(sites)[0]).miscalibrated:
            spell = amount if study.continuous else share
            what = "the mean" if study.continuous else f"the share of <q>{text(worst.label)}</q>"
            words = (
                f"<b>{calibration_finding(sites)}</b> In {text(result.domains[worst.domain])}, "
                f"{what} was {spell(worst.observed)} where {text(method)} expected "
                f"{spell(worst.expected)}. "
            )
        break
    if found := best_gains(result):
        mean = mean_gain(found[1])
        changes = (
            "{} from {} to {}".format(
                "RMSE" if score == "rmse" else _SCORES[score].lower(), *_figures(score, mean)[:2]
            )
            for score in mean.before
        )
        words += (
            f"On average, {LABELS} local labels would have taken {text(found[0])}'s "
            f"{' and '.join(changes)}."
        )
    return f"<p>{words.strip()}</p>" if words else ""


def _gaps(result: Comparison, study: Study, sites: Sequence[SiteCalibration]) -> str:
    spell, unit = (amount, 1) if study.continuous else (share, 100)
    rows = [
        Estimate(
            result.domains[site.domain],
            unit * (site.observed - site.expected),
            unit * (site.low - site.expected),
            unit * (site.high - site.expected),
            f"{spell(site.observed)} against {spell(site.expected)}",
            "off" if site.miscalibrated else "site",
        )
        for site in sites
    ]
    across = "Observed minus expected" + ", in points" * (not study.continuous)
    return interval_rows([rows], 0, "Calibration in each domain", across, tick_text)


def _listed(result: Comparison, study: Study, sites: Sequence[SiteCalibration]) -> str:
    spell, rows = amount if study.continuous else share, []
    for site in sites:
        figures = [
            f"{site.rows:,}",
            *([] if study.continuous else [name(site.label)]),
            spell(site.observed),
            f"{spell(site.low)} to {spell(site.high)}",
            spell(site.expected),
        ]
        flag = cell("miscalibrated", "nil") if site.miscalibrated else cell("")
        rows.append((wrapped(result.domains[site.domain]), [*map(cell, figures), flag]))
    about = [] if study.continuous else [name(study.label_column)]
    headings = [name(study.domain_column), "Rows", *about, "Observed", "95% interval", "Expected"]
    return table([*headings, "Finding"], rows)


def calibration_section(result: Comparison, study: Study, positive: object) -> str:
    body = ""
    for method, sites in calibrations(result, _target(study, positive)):
        worst = worst_first(sites)
        drawn = "" if body else _gaps(result, study, worst[:_MOST_DRAWN])
        body += (
            f"<details{' open' * (not body)}><summary>{text(method)}</summary>"
            f"<p>{calibration_finding(sites)}</p>{drawn}"
            f"{_listed(result, study, worst[:_MOST_LISTED])}</details>"
        )
    if not body:
        return ""
    caption = "Observed is a class's share of the domain, and expected is its mean probability."
    if study.continuous:
        caption = "Observed is the domain's mean outcome, and expected is its mean prediction."
    elif len(study.classes) > 2:
        caption += " Each domain is shown by its worst class."
    caption += (
        " A domain is miscalibrated, and drawn in red, if the expected figure is outside the "
        "interval and the gap is large enough to matter. A small domain can be far off unnoticed."
    )
    if len(study.domains) > _MOST_DRAWN:
        caption += f" The worst {_MOST_DRAWN} are drawn, and up to {_MOST_LISTED} are listed."
    return body + aside(caption)


def labels_section(result: Comparison, study: Study) -> str:
    notes = bullets(result.local_labels.notes)
    if not (found := best_gains(result)):
        return notes
    method, gains = found

    def cells(gain: SiteGain, kind: str = "") -> list[str]:
        figures = (figure for score in gain.before for figure in _figures(score, gain))
        return [cell(figure, kind) for figure in (f"{gain.rows:,}", *figures)]

    rows = [(wrapped(result.domains[gain.domain]), cells(gain)) for gain in gains]
    rows.append(("<b>Mean</b>", [cell(""), *cells(mean_gain(gains), "top")[1:]]))
    scores = (word for score in gains[0].before for word in (_SCORES[score], "Updated", "Change"))
    return (
        f"<p>For {text(method)}, the best method that the study can update.</p>"
        + table([name(study.domain_column), "Rows scored", *scores], rows)
        + notes
        + aside(
            f"The model that never saw a domain was updated on {LABELS} of its rows, drawn at "
            "random, as <code>kerneldg update</code> does. Both models were scored on its other "
            f"rows; a lower {'RMSE' if study.continuous else 'log loss'} is better. One draw is "
            "noisy, so plan by the mean. No other figure on this page uses the updated models."
        )
    )
