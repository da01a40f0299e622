import pytest

from kerneldg._estimators import baselines


@pytest.fixture(autouse=True)
def few_settings_for_the_baselines(monkeypatch):
    for name in ("STANDARDIZE", "WIDTHS", "COSTS"):
        monkeypatch.setattr(baselines, name, getattr(baselines, name)[:1])
    monkeypatch.setattr(baselines, "PENALTIES", (1.0,))
    monkeypatch.setattr(baselines, "LEAVES", (4,))
    monkeypatch.setattr(baselines, "ROUNDS", (3,))
