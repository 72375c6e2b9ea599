"""A sheet of a workbook, read as the CSV it would be saved as, so that the same rules apply."""

import csv
import io
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.errors import DataError, OptionError
from clusterkit.io.byte_source import ByteSource
from clusterkit.io.formats.typed import damaged
from clusterkit.io.guess.foreign import foreign_container
from clusterkit.io.guess.payload import fullest_sheet
from clusterkit.io.text.delimited import DelimitedTable
from clusterkit.options import ReadOptions
from clusterkit.support import limits
from clusterkit.support.memory import Workspace
from clusterkit.support.words import listing


class WorkbookTable(DelimitedTable):
    def __init__(
        self, name: str, content: NDArray[np.uint8], options: ReadOptions, workspace: Workspace
    ) -> None:
        from python_calamine import CalamineWorkbook

        with damaged(name, "a workbook"):
            try:
                book = CalamineWorkbook.from_filelike(io.BytesIO(content.data))
            except Exception:
                if what := foreign_container(content.tobytes()):
                    raise DataError(f"{name} is {what}") from None
                raise
            sheets = [
                book.get_sheet_by_name(title, load_merged_cells=False)
                for title in _names(name, book.sheets_metadata, options.sheet)
            ]
            sheet = fullest_sheet(sheets)
            limits.enforce(sheet.width, limits.COLUMNS, "columns")
            top = sheet.start[0] if sheet.start else 0
            lines = [b"\n"] * top + _lines(sheet.to_python(), options.decimal or ".")
        self._last_lines = list(accumulate(len(line.splitlines()) for line in lines))
        source = ByteSource(name, io.BytesIO(b"".join(lines)), workspace, seekable=True)
        super().__init__(source, replace(options, delimiter=",", encoding="utf-8"), workspace)
        self.loses = "its other sheets" if len(book.sheet_names) > 1 else "its formulas and formats"
        if len(sheets) > 1:
            self.notes.insert(0, f'read sheet "{sheet.name}"; --sheet chooses another')

    def _place(self, line: int) -> str:
        return f"row {bisect_right(self._last_lines, line - 1) + 1}"


def _names(book: str, sheets: list[Any], asked: str | None) -> list[str]:
    """The worksheets to choose among: those on show, or one by name or by its tab's position."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    tabs = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]
    offered = listing(names) or "none"
    if asked is None:
        if shown := [name for name in names if name in tabs]:
            return shown
        raise DataError(f"{book} shows no worksheet; --sheet names a hidden one: it has {offered}")
    by_key = {str(at): name for at, name in enumerate(tabs, 1) if name in names}
    by_key |= {name.casefold(): name for name in names}
    if str(asked).casefold() not in by_key:
        raise OptionError(f'--sheet: {book} has no worksheet "{asked}"; it has {offered}')
    return [by_key[str(asked).casefold()]]


def _lines(rows: list[list[Any]], decimal: str) -> list[bytes]:
    def typed(cell: object) -> object:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(cell).upper() if isinstance(cell, bool) else cell

    lines: list[str] = []
    # The writer itself is right about a fraction with a point, and most cells are that.
    fraction = float if decimal == "." else None
    csv.writer(SimpleNamespace(write=lines.append)).writerows(
        [cell if type(cell) is fraction and cell % 1 else typed(cell) for cell in row]
        for row in rows
    )
    return [line.removesuffix("\r\n").encode() + b"\n" for line in lines]
