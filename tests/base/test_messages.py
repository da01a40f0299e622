"""A message keeps both of its remedies wherever its error or warning goes."""

import pickle

import joblib
import pytest

from kerneldg._base.checks import DomainWarning, warn
from kerneldg._base.messages import Message, for_command_line
from kerneldg._base.system import require_memory

WIDE = Message("Too wide.", python="Pass drop.", command="Use --drop.")


@pytest.mark.parametrize("kind", [ValueError, MemoryError, DomainWarning])
@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_pickling_keeps_the_type_and_both_remedies(kind, protocol):
    error = pickle.loads(pickle.dumps(kind(WIDE), protocol))
    assert (type(error), str(error)) == (kind, "Too wide. Pass drop.")
    assert for_command_line(error) == "Too wide. Use --drop."


def test_an_error_from_a_worker_keeps_both_remedies():
    task = joblib.delayed(require_memory)(1e30, "This", "Pass drop.", "Use --drop.")
    with pytest.raises(MemoryError, match=r"available\. Pass drop\.$") as caught:
        joblib.Parallel(2, backend="multiprocessing")([task])
    assert for_command_line(caught.value).endswith("available. Use --drop.")


def test_a_warning_keeps_both_remedies_and_points_at_its_caller():
    with pytest.warns(DomainWarning, match=r"^Too wide\. Pass drop\.$") as caught:
        warn(WIDE, DomainWarning)
    assert for_command_line(caught[0].message) == "Too wide. Use --drop."
    assert caught[0].filename == __file__


def test_a_caught_error_can_be_added_to():
    longer = Message(ValueError(WIDE), python="Or transpose X.", command="Or --transpose.")
    assert longer == "Too wide. Pass drop. Or transpose X."
    assert for_command_line(longer) == "Too wide. Use --drop. Or --transpose."


def test_a_users_words_are_never_reworded():
    text = "Column 'Scale X first.' is empty."
    assert for_command_line(ValueError(text)) == text
