"""Plot the time and memory of MDA.fit against the number of rows: growth.py OUTPUT.png."""

import sys
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import kerneldg as kdg
from harness import best_times, resident_peak, sites

PATHS = {
    "exact": (None, (500, 1000, 2000, 4000, 8000, 12_000)),
    "default": ("auto", (500, 2000, 10_000, 30_000, 100_000, 300_000, 1_000_000)),
    "1,000 landmarks": (1000, (2000, 10_000, 30_000, 100_000, 300_000, 1_000_000)),
}

if __name__ == "__main__":
    X, y, domain = sites(1_000_000, 64)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for name, (landmarks, sizes) in PATHS.items():
        points = []
        for n in sizes:
            fit = partial(
                kdg.MDA(n_landmarks=landmarks, calibration=None).fit, X[:n], y[:n], domain[:n]
            )
            (seconds,) = best_times(fit, repeats=3 if n <= 10_000 else 1)
            peak = resident_peak(fit)
            points.append((seconds, peak / 1e6))
            print(f"{name:<16}{n:>10,} rows{seconds:8.2f} s{peak / 1e6:8.0f} MB")
        for panel, values in zip(panels, np.transpose(points), strict=True):
            panel.loglog(sizes, values, "o-", label=name)
    for panel, label in zip(panels, ("seconds", "peak MB above the input"), strict=True):
        panel.set(xlabel="rows (float64, 64 columns)", ylabel=label)
        panel.grid(alpha=0.3)
    panels[0].legend()
    figure.savefig(sys.argv[1], dpi=100)
