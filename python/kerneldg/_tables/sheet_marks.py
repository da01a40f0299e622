"""Merged ranges and formulas with no saved value, which openpyxl's streaming reader hides.

A sheet lists its merged ranges after its rows, so they take a pass of their own.
"""

from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from .._base.system import require

Place = tuple[int, int]  # row and column, from 1


@dataclass(frozen=True)
class Marks:
    merged: dict[Place, Place] = field(default_factory=dict)  # a range's first and last cell
    unsaved: set[Place] = field(default_factory=set)


def read_marks(xml: IO[bytes], *, recalculates: bool) -> Marks:
    """Scan a sheet. `recalculates` says that the workbook asks to be computed when opened."""
    references = require("openpyxl.utils.cell", "excel")
    marks, zeros = Marks(), set[Place]()
    row = column = 0
    cell: dict[str, str] = {}
    formula = computed = False
    value: list[str] | None = None
    parser = expat.ParserCreate(namespace_separator=" ")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, cell, formula, value
        tag = tag.rpartition(" ")[2]
        if tag == "c":
            cell, formula, value = attributes, False, None
            at = cell.get("r")
            column = references.coordinate_to_tuple(at)[1] if at else column + 1
        elif tag == "f":
            formula, parser.EndElementHandler = True, end
        elif formula and tag in ("v", "is"):
            value = []
            parser.CharacterDataHandler = value.append
        elif tag == "row":
            row, column = int(float(attributes.get("r", row + 1))), 0
        elif tag == "mergeCell":
            left, top, right, bottom = references.range_boundaries(attributes["ref"])
            marks.merged[top or 1, left or 1] = (bottom or row, right or column)

    def end(tag: str) -> None:
        nonlocal computed
        if tag.rpartition(" ")[2] != "c":
            return
        parser.EndElementHandler = parser.CharacterDataHandler = None
        text = "".join(value or ())
        if value is None or (not text and cell.get("t") not in ("str", "inlineStr")):
            marks.unsaved.add((row, column))
        elif text == "0":
            zeros.add((row, column))
        else:
            computed = True

    parser.StartElementHandler = start
    parser.ParseFile(xml)
    if recalculates and not computed:  # XlsxWriter saves 0 for every formula
        marks.unsaved.update(zeros)
    return marks
