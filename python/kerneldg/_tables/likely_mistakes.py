"""Whether a column of a file holds its rows' names."""

import re

import numpy as np

from .._base import Array
from .spelling import is_word

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|uuid|row))$|[a-z](Id|ID)$|^Unnamed: \d+$")


def _is_counter(values: Array) -> Array:
    """Whether the last axis counts up by one, even if it restarts in each file."""
    steps = np.diff(values)
    return np.asarray(np.count_nonzero(steps == 1, axis=-1) > 0.9 * steps.shape[-1])


def are_row_names(texts: Array) -> bool:
    """Whether cells count the rows, or give each a whole number or a word of its own."""
    distinct = len(set(texts)) == len(texts)
    if all(text.isdecimal() and len(text) < 19 for text in texts):
        return distinct or bool(_is_counter(texts.astype(np.int64)))
    return distinct and all(map(is_word, texts))
