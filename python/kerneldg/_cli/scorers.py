"""From --scoring and --positive to a scorer. Labels are text, so 1 is never one of them."""

from typing import Any

from sklearn import metrics

from .._base.text import listed
from .._holdout.scoring import ONE_SIDED, scorer_about
from .options import did_you_mean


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
