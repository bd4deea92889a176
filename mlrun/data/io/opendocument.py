"""Finds the merged cells of an OpenDocument spreadsheet, which calamine does not give."""

import zipfile
from pathlib import Path
from typing import TypeAlias
from xml.etree.ElementTree import Element, ParseError, iterparse

from mlrun.data.io.text_file import open_bytes

# The first and the last (row, column), counted from 0.
CellRange: TypeAlias = tuple[tuple[int, int], tuple[int, int]]

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def merged_ranges(path: Path, sheet: str) -> list[CellRange]:
    """The merged ranges of the sheet of that name. Raises `ParseError` if the file is damaged."""
    ranges = []
    row = 0
    with open_bytes(path) as stream, zipfile.ZipFile(stream) as archive, archive.open("content.xml") as content:
        for _, element in iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                column = 0
                for cell in element:
                    last = (row + _count(cell, "rows-spanned") - 1, column + _count(cell, "columns-spanned") - 1)
                    if last != (row, column):
                        ranges.append(((row, column), last))
                    column += _count(cell, "columns-repeated")
                row += _count(element, "rows-repeated")
                element.clear()
            elif element.tag == f"{_TABLE}table":
                if element.get(f"{_TABLE}name") == sheet:
                    break
                ranges.clear()
                row = 0
    return ranges


def _count(element: Element, what: str) -> int:
    written = element.get(f"{_TABLE}number-{what}", "1")
    if not written.isdecimal():
        raise ParseError(f"'{written}' is not a count")
    return int(written)
