"""What DomainScaler gains and what it costs, in front of MDA()."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from harness import data_folder, report, run
from real_data import classification_sets, domain_scores

# The two source domains' class priors in each column of the paper's Table 3.
SETTINGS = ("aa", "ba", "ca", "da", "ea", "ab", "ac", "ad", "ae")
DRAWS = 20


def plain(X: np.ndarray, y: np.ndarray, domain: np.ndarray) -> Any:
    return kdg.MDA(n_landmarks=None, calibration=None).fit(X, y, domain)


def scaled(X: np.ndarray, y: np.ndarray, domain: np.ndarray, **options: bool) -> Any:
    model = make_pipeline(kdg.DomainScaler(**options), kdg.MDA(n_landmarks=None, calibration=None))
    return model.fit(X, y, domainscaler__groups=domain, mda__groups=domain)


def synthetic() -> None:
    """Table 3: percent correct on the target, mean of 20 draws, with no target labels."""
    for priors in SETTINGS:
        scores = []
        for seed in range(DRAWS):
            X, y, domain = kdg.datasets.make_synthetic(priors, random_state=seed)
            seen = domain != 3
            models = [fit(X[seen], y[seen], domain[seen]) for fit in (scaled, plain)]
            scores.append([100 * model.score(X[~seen], y[~seen]) for model in models])
        both, alone = np.mean(scores, axis=0)
        report(f"source priors {', '.join(priors)}", both, least=95, note=f"MDA alone {alone:.1f}")


def real() -> None:
    """Real sets, seed 0: percent correct, the change, and the change on the most harmed domain."""
    if (folder := data_folder()) is None:
        print("Skipped: set KERNELDG_DATA to a folder of .npz files.")
        return
    print(f"{'':<26}{'MDA':>6}{'mean removed':>24}{'mean and scale':>24}{'balanced=False':>24}")
    for path in classification_sets(folder):
        base = domain_scores(plain, path, 0)
        line = f"{path.stem:<26}{base.mean:6.1f}"
        for fit in (scaled, partial(scaled, with_scale=True), partial(scaled, balanced=False)):
            new = domain_scores(fit, path, 0)
            harm = min(new.by_domain[name] - score for name, score in base.by_domain.items())
            line += f"{new.mean:10.1f}{new.mean - base.mean:+7.1f}{harm:+7.1f}"
        print(line, flush=True)


if __name__ == "__main__":
    run(__doc__, synthetic, real)
