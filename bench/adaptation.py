"""What AutoClassifier gains from a new domain's unlabelled rows, as a Markdown table.

See real_data.py for the protocol. Each held-out domain is also cut into batches that mislead.
"""

import argparse
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import kerneldg as kdg
from harness import data_folder, resident_peak
from real_data import classification_sets, load, log_losses, splits

KINDS = "whole", "skewed", "one class", "small"


def batches(y: np.ndarray, domain: np.ndarray, kind: str, seed: int) -> np.ndarray:
    """A batch id for each row, or -1 to leave it out."""
    rng = np.random.default_rng(seed)
    label, ids = (np.unique(values, return_inverse=True)[1] for values in (y, domain))
    if kind == "skewed":  # in each domain, each class keeps between 2% and all of its rows
        share = np.zeros((ids.max() + 1, label.max() + 1))
        share[ids, label] = (0.02 ** rng.random(share.shape))[ids, label]
        kept = rng.random(len(y)) < (share / share.max(axis=1, keepdims=True))[ids, label]
        return np.where(kept, ids, -1)
    if kind == "small":  # of about 12 rows
        label = np.empty(len(y), int)
        for own in range(ids.max() + 1):
            count = np.count_nonzero(ids == own)
            label[ids == own] = rng.permutation(count) % -(-count // 12)
    return ids if kind == "whole" else ids * (label.max() + 1) + label


def measure(path: Path, seed: int) -> dict[str, float]:
    raw, y, domain = load(path, seed)
    found = defaultdict(list)
    for X, train, test in splits(raw, domain, seed):
        rows, truth, source = X[test], y[test], (X[train], y[train], domain[train])
        adaptive = kdg.AutoClassifier(use_target_batch=True).fit(*source)
        promised = kdg.AutoClassifier(use_target_batch=True, target_shares="sources").fit(*source)
        true_class = truth[:, None] == adaptive.classes_
        alone = kdg.AutoClassifier().fit(*source).predict_proba(rows)
        right = adaptive.classes_[alone.argmax(axis=1)] == truth
        found["alone"].append(100 * right.mean())
        for kind in KINDS:
            ids = batches(truth, domain[test], kind, seed)
            gain = (adaptive.predict(rows, ids) == truth)[ids >= 0].mean() - right[ids >= 0].mean()
            found[kind].append(100 * gain)
        gain = np.mean(promised.predict(rows, domain[test]) == truth) - right.mean()
        found["whole, with the promise"].append(100 * gain)
        for name, P in ("alone", alone), ("adapted", adaptive.predict_proba(rows, domain[test])):
            found[f"log loss {name}"].append(log_losses(adaptive, P, truth).mean())
        for name, own in ("adapted", adaptive), ("promised", promised):
            covered = (own.predict_set(rows, 0.9, domain[test]) & true_class).any(axis=1)
            found[f"90% sets {name}"].append(100 * covered.mean())
    return {name: float(np.mean(values)) for name, values in found.items()}


def accuracy(seeds: list[int]) -> None:
    if (folder := data_folder()) is None:
        raise SystemExit("Set KERNELDG_DATA to the folder of data sets.")
    table = []

    def show(name: str, values: np.ndarray) -> None:
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |", flush=True)

    for path in classification_sets(folder):
        results = [measure(path, seed) for seed in seeds]
        if not table:
            print(f"| | {' | '.join(results[0])} |\n{'|---' * (len(results[0]) + 1)}|")
        table.append(np.mean([list(result.values()) for result in results], axis=0))
        show(path.stem, table[-1])
    show("mean", np.mean(table, axis=0))
    show("lowest", np.min(table, axis=0))


def growth() -> None:
    """Batches of one unseen angle's digits, drawn again and again with a little noise."""
    X, y, angle = kdg.datasets.load_rotated_digits()
    seen = (angle != 15) & (angle != 45)
    model = kdg.AutoClassifier(use_target_batch=True).fit(X[seen], y[seen], angle[seen])
    if not model.adaptation_:
        raise SystemExit("The model kept no step, so there is nothing to time.")
    print(model.adaptation_)
    rng = np.random.default_rng(0)
    for n in 10_000, 100_000, 1_000_000:
        batch = rng.normal(rng.choice(X[angle == 15], n), 0.1 * X.std())
        start = time.perf_counter()
        peak = resident_peak(partial(model.predict, batch))
        print(f"{n:,} rows: {time.perf_counter() - start:.1f} s, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--growth", action="store_true", help="time one large batch instead")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    growth() if arguments.growth else accuracy(arguments.seeds)
