"""Outputs are checked first and never left in part; messages suit the command line."""

import logging
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from kerneldg._base.checks import check_finite, warn
from kerneldg._base.writing import replacing
from kerneldg._cli import fit
from kerneldg._cli.main import main
from kerneldg._engine.kernels import require_square_matrices

FIT = ["fit", "absent.csv", "--label", "y", "-o", "model"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "fit absent.csv --label y -o out",
        "compare absent.csv --label y --report out",
        "predict absent.kdg absent.csv -o out",
        "transform absent.kdg absent.csv -o out",
        "reproduce synthetic --figures out",
    ],
)
def test_an_unwritable_folder_is_refused_before_any_input_is_opened(command, monkeypatch, capsys):
    def refuse(*_, **__):  # Permissions do not bind root, who may be running the tests.
        raise PermissionError(13, "Permission denied")

    if "--figures" in command:
        pytest.importorskip("matplotlib.figure")
    monkeypatch.setattr(Path, "touch", refuse)
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert error.startswith("kerneldg: error: out")
    assert "cannot write in its folder" in error


def test_a_wrong_suffix_and_an_input_in_a_folder_are_refused_first(capsys):
    assert main(["predict", "absent.kdg", "absent.csv", "-o", "out.parquet"]) == 1
    assert "CSV or TSV" in capsys.readouterr().err
    Path("north.csv").touch()
    assert main(["fit", ".", "--label", "y", "-o", "north.csv"]) == 1
    assert "also an input" in capsys.readouterr().err


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_the_old_file_and_no_other(name):
    Path("out").write_text("old")
    code = f"""
import signal
from kerneldg._base.writing import replacing
signal.signal(signal.{name}, signal.SIG_DFL)
with replacing("out") as temporary:
    temporary.write_text("half")
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -getattr(signal, name)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out": "old"}


@posix
def test_the_callers_handling_of_signals_stands():
    ending, hangup = signal.getsignal(signal.SIGTERM), signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with replacing("out"):
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        assert signal.getsignal(signal.SIGTERM) == ending
    finally:
        signal.signal(signal.SIGHUP, hangup)


@pytest.mark.filterwarnings("always")
def test_only_our_own_warnings_are_printed(monkeypatch, capsys):
    def run(_):
        warnings.warn("set zero_division", UserWarning, stacklevel=1)
        np.log(np.zeros(1))
        logging.getLogger("some.library").warning("building a cache")
        warn("Ours.")

    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(fit, "run", run)
    assert main(FIT) == 0
    assert capsys.readouterr().err == "warning: Ours.\n"


@pytest.mark.parametrize(
    ("fail", "remedy"),
    [
        (lambda _: require_square_matrices(1, 10**8), "Use fewer rows, or the method mda.\n"),
        (lambda _: check_finite(np.full((1, 1), np.nan)), "make a model with `kerneldg fit`.\n"),
    ],
)
def test_a_remedy_needs_no_python(monkeypatch, capsys, fail, remedy):
    monkeypatch.setattr(fit, "run", fail)
    assert main(FIT) == 1
    assert capsys.readouterr().err.endswith(remedy)
