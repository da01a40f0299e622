"""`kerneldg demo`."""

import argparse
from typing import Any


def add_parser(commands: Any) -> None:
    summary = "compare MDA with pooled baselines on rotated digits"
    commands.add_parser("demo", help=summary).set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Hold out each angle of the rotated digits in turn, and print the accuracies."""
    import numpy as np
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.svm import SVC

    from .._estimators.projection.mda import MDA
    from ..datasets import load_rotated_digits

    X, y, angle = load_rotated_digits()
    print("Rotated digits: percent correct at an angle left out of training\n")
    print(f"{'angle':<8}{'MDA':>14}{'pooled 1-NN':>14}{'pooled SVM':>14}")
    table = {}
    for held_out in np.unique(angle):
        seen = angle != held_out
        models = (
            MDA().fit(X[seen], y[seen], groups=angle[seen]),
            KNeighborsClassifier(1).fit(X[seen], y[seen]),
            SVC().fit(X[seen], y[seen]),
        )
        table[f"{held_out:g}"] = [100 * model.score(X[~seen], y[~seen]) for model in models]
    table["mean"] = np.mean(list(table.values()), axis=0).tolist()
    for name, scores in table.items():
        print(f"{name:<8}" + "".join(f"{score:14.1f}" for score in scores))
