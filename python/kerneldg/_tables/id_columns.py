"""The columns of training files that may say whom each row is about."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from .._base import Array
from .._base.text import as_number, as_text
from .._estimators.preprocessing.disclosure import is_identifier
from .limits import TableError
from .whole_file import WholeFile

# Columns that hold numbers have only their name to go by.
_NAMES_A_SUBJECT = re.compile(
    r"(subject|donor|animal|mouse|speaker|respondent|volunteer)[\W_]?(id|no|number|code)?"
    r"|(rat|child|study)[\W_]?id|eid",
    re.I,
)
# The first rows show what a column holds. A wider table is of genes or pixels, after its ids.
_FIRST_ROWS, _FIRST_COLUMNS = 1000, 200


def id_columns(files: Sequence[WholeFile]) -> dict[str, Array]:
    """The text of each such column that has no role, also if it is to be dropped."""
    first, found = files[0], {}
    for j, name in enumerate(first.head.names):
        named = _NAMES_A_SUBJECT.fullmatch(name) or is_identifier(name, "123", chosen=True)
        if j in first.taken or not (named or j < _FIRST_COLUMNS):
            continue
        if not named:
            cells = first.head.columns[j][:_FIRST_ROWS]
            with suppress(TableError):  # an unreadable column is refused later, unless dropped
                if len(cells) and as_number(as_text(cells[0])) is None:
                    named = is_identifier(name, set(map(as_text, cells)) - {""}, chosen=False)
        if named:
            parts = [
                file.text(file.head.names.index(name))
                if name in file.head.names
                else np.full(len(file), "", object)
                for file in files
            ]
            found[name] = np.concatenate(parts)
    return found
