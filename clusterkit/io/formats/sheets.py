"""Reading and writing workbooks.

A sheet is read as the CSV it would be saved as, so that the same rules apply. A cell is written as
a number, a truth value or text, and never as a formula or a link. A workbook is a zip file of XML
(ECMA-376), which Arrow makes, many rows at once.
"""

import csv
import io
import re
import shutil
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, count, islice, product, starmap
from string import ascii_uppercase
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.errors import DataError, OptionError, OutputError
from clusterkit.io import arrow
from clusterkit.io.blocks import read_ahead
from clusterkit.io.byte_source import ByteSource
from clusterkit.io.formats.delimited import DelimitedTable
from clusterkit.io.formats.rendering import cell_text, plain
from clusterkit.io.formats.typed import damaged
from clusterkit.io.guess.file_kind import foreign_container, fullest_sheet
from clusterkit.options import ReadOptions
from clusterkit.support import limits
from clusterkit.support.arrays import Ints, cuts
from clusterkit.support.memory import Workspace
from clusterkit.vocabulary import listing

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_MOST_DIGITS = 15  # a spreadsheet turns any more into zeros
_WIDTHS, _MEASURED_ROWS, _SHOWN_DIGITS = (9, 40), 200, 11
_PATTERNS = {1000: "#,##0", 10: "0.0", 0.001: "0.000", 0: "0.0E+00"}  # from each size up
_ADVICE = "write a .csv or .parquet file instead"
_PIECE_CELLS = 1 << 16
_ZIP_LEVEL = 3

_PROLOGUE = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
# The kinds of cell, and what goes before and after the text of each.
_NUMBER, _TRUTH, _TEXT = range(3)
_TAGS = (
    ('"><v>', '" t="b"><v>', '" t="inlineStr"><is><t xml:space="preserve">'),
    ("</v></c>", "</v></c>", "</t></is></c>"),
)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
# What XML cannot hold is written as _x0001_, so text that looks like that has its _ escaped.
_UNSAFE = "[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\ufffe\uffff]"
_LIKE_AN_ESCAPE = "x[0-9A-Fa-f]{4}"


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
                for title in _worksheets(name, book.sheets_metadata, options.sheet)
            ]
            sheet = fullest_sheet(sheets)
            limits.enforce(sheet.width, limits.COLUMNS, "columns")
            top = sheet.start[0] if sheet.start else 0
            lines = [b"\n"] * top + _csv_lines(sheet.to_python(), options.decimal or ".")
        self._last_lines = list(accumulate(len(line.splitlines()) for line in lines))
        source = ByteSource(name, io.BytesIO(b"".join(lines)), workspace, seekable=True)
        super().__init__(source, replace(options, delimiter=",", encoding="utf-8"), workspace)
        self.loses = "its other sheets" if len(book.sheet_names) > 1 else "its formulas and formats"
        if len(sheets) > 1:
            self.notes.insert(0, f'read sheet "{sheet.name}"; --sheet chooses another')

    def _place(self, line: int) -> str:
        return f"row {bisect_right(self._last_lines, line - 1) + 1}"


def _worksheets(book: str, sheets: list[Any], asked: str | None) -> list[str]:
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


def _csv_lines(rows: list[list[Any]], decimal: str) -> list[bytes]:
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


@dataclass(frozen=True)
class Look:
    pattern: str = "General"  # for a number
    is_heading: bool = False
    align: str = "general"


@dataclass(frozen=True)
class Sheet:
    title: str
    header: Sequence[str]
    parts: Iterable[list[arrow.Array]]  # each is the columns of some rows
    # For a small table: a cell's look, from its row below the header, its column and its value.
    look: Callable[[int, int, Any], Look] | None = None


def rounded(row: int, column: int, value: Any) -> Look:
    """For a sheet that is to be read: a few digits show, and the cells hold them all."""
    if not (isinstance(value, float) and value % 1 > 0):
        return Look()
    return Look(next(pattern for least, pattern in _PATTERNS.items() if abs(value) >= least))


def check_sheet_size(rows: int, columns: int) -> None:
    """`rows` includes any header."""
    for size, most, what in ((rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")):
        if size > most:
            raise OutputError(f"a sheet holds {most:,} {what}, and this needs {size:,}; {_ADVICE}")


def check_lengths(cells: arrow.Array, above: int, columns: Sequence[int]) -> None:
    """`cells` are rows of these columns, one after another, with that many rows `above` them."""
    for place in np.flatnonzero(arrow.lengths(cells) > MOST_CHARACTERS).tolist():
        # Excel counts in UTF-16, where an emoji is two.
        length = len(arrow.to_strings(cells[place : place + 1])[0].encode("utf-16-le")) // 2
        if length > MOST_CHARACTERS:
            row, column = divmod(place, len(columns))
            raise OutputError(
                f"a sheet's cell holds {MOST_CHARACTERS:,} characters, and row "
                f"{above + row + 1:,}, column {columns[column] + 1} has {length:,}; {_ADVICE}"
            )


def write(file: IO[bytes], sheets: Sequence[Sheet]) -> None:
    """The workbook opens on its first sheet."""
    from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

    def add(name: str, xml: str, rows: IO[bytes] | None = None) -> None:
        member, top = ZipInfo(name), (_PROLOGUE + xml).encode()
        member.compress_type, member.compress_level = ZIP_DEFLATED, _ZIP_LEVEL
        # Told the size, zipfile uses ZIP64 only where it must. Not every program opens that.
        member.file_size = len(top) + (rows.tell() if rows else 0)
        with book.open(member, "w") as stored:
            stored.write(top)
            if rows:
                rows.seek(0)
                shutil.copyfileobj(rows, stored)

    looks = {Look(): 0}  # each with its number
    with TemporaryFile() as packed:  # a zip file is not written in order, and `file` may be a pipe
        with ZipFile(packed, "w") as book:
            for name, xml in _contents([sheet.title for sheet in sheets]).items():
                add(name, xml)
            for number, sheet in enumerate(sheets, 1):
                with TemporaryFile() as rows:
                    top = _SheetWriter(sheet, looks).write(rows, is_first=number == 1)
                    add(f"xl/worksheets/sheet{number}.xml", top, rows)
            add("xl/styles.xml", _styles(list(looks)))
        packed.seek(0)
        shutil.copyfileobj(packed, file)


@dataclass(frozen=True)
class _Piece:
    """The cells of some rows, one row after another."""

    above: int  # rows of the sheet
    texts: arrow.Array
    kinds: Ints
    looks: Ints | None


class _SheetWriter:
    def __init__(self, sheet: Sheet, looks: dict[Look, int]) -> None:
        self._sheet, self._looks, self._rows = sheet, looks, int(bool(sheet.header))
        parts = iter(sheet.parts)
        first = next(parts)
        self._parts, self._width = chain([first], parts), len(first)
        check_sheet_size(self._rows, self._width)
        spellings = (product(ascii_uppercase, repeat=length) for length in count(1))
        self._letters = list(map("".join, islice(chain.from_iterable(spellings), self._width)))
        self._openings = arrow.from_strings([f'<c r="{letters}' for letters in self._letters])

    def write(self, file: IO[bytes], is_first: bool) -> str:
        """Write the rows and all after them. Returns what goes before, which depends on them."""
        pieces, opening = self._pieces(), list[_Piece]()
        while self._rows <= _MEASURED_ROWS and (piece := next(pieces, None)):
            opening.append(piece)
        widths, has_text = self._measure(opening)
        if header := self._sheet.header:
            looks = (Look(is_heading=True, align="left" if text else "right") for text in has_text)
            names, kinds = arrow.from_strings(header), np.full(self._width, _TEXT)
            opening.insert(0, _Piece(0, names, kinds, self._numbered(looks)))
        for xml in read_ahead(self._xml, chain(opening, pieces)):
            file.write(xml)
        file.write(b"</sheetData></worksheet>")
        frozen = '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        columns = "".join(
            f'<col min="{column}" max="{column}" width="{width}" customWidth="1"/>'
            for column, width in enumerate(widths, 1)
        )
        return (
            f'<worksheet {_MAIN}><dimension ref="A1:{self._letters[-1]}{max(1, self._rows)}"/>'
            f'<sheetViews><sheetView tabSelected="{is_first:d}" workbookViewId="0">'
            f"{frozen * bool(header)}</sheetView></sheetViews><cols>{columns}</cols><sheetData>"
        )

    def _pieces(self) -> Iterator[_Piece]:
        """XML is several times the size of its cells, so long parts are cut."""
        width = self._width
        for columns, texts, kinds in read_ahead(_cells, self._parts):
            looks = self._looks_of(columns)
            for cut in cuts(len(texts), width * (1 + _PIECE_CELLS // width)):
                above, self._rows = self._rows, self._rows + len(kinds[cut]) // width
                check_sheet_size(self._rows, width)
                yield _Piece(above, texts[cut], kinds[cut], None if looks is None else looks[cut])

    def _looks_of(self, columns: list[arrow.Array]) -> Ints | None:
        if not (look := self._sheet.look):
            return None
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return self._numbered(
            look(row, column, value)
            for row, values in enumerate(rows, self._rows - bool(self._sheet.header))
            for column, value in enumerate(values)
        )

    def _numbered(self, looks: Iterable[Look]) -> Ints:
        return np.array([self._looks.setdefault(look, len(self._looks)) for look in looks])

    def _measure(self, opening: list[_Piece]) -> tuple[list[int], list[bool]]:
        """Each column's width, and whether it has text, going by the first rows."""
        longest = np.array(list(map(len, self._sheet.header)) or [0] * self._width)
        has_text = np.zeros(self._width, bool)
        for piece in opening:
            texts = piece.texts[: _MEASURED_ROWS * self._width]
            lengths = arrow.to_numpy(arrow.call("utf8_length", texts), 0).reshape(-1, self._width)
            is_text = piece.kinds[: lengths.size].reshape(lengths.shape) == _TEXT
            shown = np.where(is_text, lengths, lengths.clip(max=_SHOWN_DIGITS))
            longest = np.maximum(longest, shown.max(axis=0))
            has_text |= (is_text & (lengths > 0)).any(axis=0)
        return (longest + 3).clip(*_WIDTHS).tolist(), has_text.tolist()

    def _xml(self, piece: _Piece) -> bytes:
        width, texts, kinds = self._width, piece.texts, piece.kinds
        check_lengths(texts, piece.above, range(width))
        places = np.arange(len(texts))
        numbers = np.arange(len(texts) // width) + piece.above + 1
        rows = arrow.cast(arrow.from_numpy(numbers), pa.string())
        address = [arrow.take(self._openings, places % width), arrow.take(rows, places // width)]
        if piece.looks is not None:
            address += ['" s="', arrow.cast(arrow.from_numpy(piece.looks), pa.string())]
        before, after = (arrow.take(arrow.from_strings(tags), kinds) for tags in _TAGS)
        # An empty cell is left out.
        cells = arrow.join([*address, before, _escaped(texts), after])
        cells = arrow.join([arrow.blank_out(cells, arrow.lengths(texts) == 0)])
        lines = ['<row r="', rows, '">', arrow.join_runs(cells, width, ""), "</row>"]
        return arrow.to_bytes(arrow.join(lines))


def _cells(columns: list[arrow.Array]) -> tuple[list[arrow.Array], arrow.Array, Ints]:
    """The columns, then the text and the kind of each cell, row after row."""
    texts, kinds = arrow.by_rows(arrow.by_type(_kinds_and_texts, columns)).flatten()
    return columns, texts, arrow.to_numpy(kinds)


def _kinds_and_texts(column: arrow.Array) -> arrow.Array:
    kind = (column := plain(column)).type
    texts = cell_text(arrow.cast(column, pa.uint8()) if kind == pa.bool_() else column)
    kinds = np.full(len(column), _TRUTH if kind == pa.bool_() else _TEXT, np.int8)
    if pa.types.is_floating(kind):  # by way of its text, so that a float32's 0.1 stays 0.1
        values = arrow.to_doubles(column)
        texts = arrow.blank_out(texts, np.isnan(values))
        kinds[np.isfinite(values)] = _NUMBER
    elif pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        is_short = abs(arrow.to_doubles(column)) < 10**_MOST_DIGITS
        if pa.types.is_decimal(kind):
            is_short &= ~arrow.matches(
                texts, rf"^[^E]*[1-9](?:\.?\d){{{_MOST_DIGITS - 1},}}\.?[1-9]"
            )
        kinds[is_short] = _NUMBER
    return pa.StructArray.from_arrays([texts, arrow.from_numpy(kinds)], ["text", "kind"])


def _escaped(texts: arrow.Array) -> arrow.Array:
    def escape(found: re.Match[str]) -> str:
        return f"_x{ord(found[0]):04X}_"

    if not arrow.is_utf8(texts):
        raise OutputError("a workbook holds only Unicode text; write a .csv file instead")
    data = arrow.to_bytes(texts)
    for character, entity in _ENTITIES.items():
        if character.encode() in data:
            texts = arrow.replace(texts, character, entity)
    if (is_odd := arrow.matches(texts, f"{_UNSAFE}|_{_LIKE_AN_ESCAPE}_")).any():
        odd = arrow.to_strings(arrow.take(texts, np.flatnonzero(is_odd)))
        # An escape's own _ can complete one that stands before it.
        pattern = re.compile(f"{_UNSAFE}|_(?={_LIKE_AN_ESCAPE}(?:_|{_UNSAFE}))")
        mended = arrow.from_strings([pattern.sub(escape, text) for text in odd])
        texts = arrow.call("replace_with_mask", texts, arrow.from_numpy(is_odd), mended)
    return texts


def _contents(titles: list[str]) -> dict[str, str]:
    """The members that say what the others are."""

    def relations(targets: list[tuple[str, str]]) -> str:
        links = "".join(
            f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
            for number, (kind, target) in enumerate(targets, 1)
        )
        return (
            f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'
        )

    members = [("worksheet", f"worksheets/sheet{at + 1}.xml") for at in range(len(titles))]
    members.append(("styles", "styles.xml"))
    media = "application/vnd.openxmlformats"
    kinds = "".join(
        f'<Override PartName="/xl/{name}" '
        f'ContentType="{media}-officedocument.spreadsheetml.{kind}+xml"/>'
        for kind, name in [("sheet.main", "workbook.xml"), *members]
    )
    tabs = "".join(
        f'<sheet name="{title}" sheetId="{number}" r:id="rId{number}"/>'
        for number, title in enumerate(titles, 1)
    )
    return {
        "[Content_Types].xml": (
            f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
            f'<Default Extension="rels" ContentType="{media}-package.relationships+xml"/>'
            f'<Default Extension="xml" ContentType="application/xml"/>{kinds}</Types>'
        ),
        "_rels/.rels": relations([("officeDocument", "xl/workbook.xml")]),
        "xl/_rels/workbook.xml.rels": relations(members),
        "xl/workbook.xml": (
            f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><bookViews><workbookView/></bookViews>'
            f"<sheets>{tabs}</sheets></workbook>"
        ),
    }


def _styles(looks: list[Look]) -> str:
    def listed(tag: str, items: Sequence[str]) -> str:
        return f'<{tag} count="{len(items)}">{"".join(items)}</{tag}>' * bool(items)

    own = dict.fromkeys(look.pattern for look in looks if look.pattern != Look.pattern)
    patterns = dict(zip(own, count(164)))  # lower numbers are built in
    font = '<font>{}<sz val="11"/><name val="Calibri"/><family val="2"/></font>'
    fill = '<fill><patternFill patternType="{}"/></fill>'
    border = "<border><left/><right/><top/><bottom{}/><diagonal/></border>"
    formats = [
        f'<xf numFmtId="{patterns.get(look.pattern, 0)}" fontId="{look.is_heading:d}" fillId="0" '
        f'borderId="{look.is_heading:d}" xfId="0" applyNumberFormat="1" applyFont="1" '
        f'applyBorder="1" applyAlignment="1"><alignment horizontal="{look.align}"/></xf>'
        for look in looks
    ]
    lists = {
        "numFmts": [
            f'<numFmt numFmtId="{n}" formatCode="{code}"/>' for code, n in patterns.items()
        ],
        "fonts": [font.format(""), font.format("<b/>")],
        "fills": [fill.format("none"), fill.format("gray125")],  # Excel reserves these two
        "borders": [border.format(""), border.format(' style="thin"')],
        "cellStyleXfs": ['<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'],
        "cellXfs": formats,
        "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
    }
    return f"<styleSheet {_MAIN}>{''.join(starmap(listed, lists.items()))}</styleSheet>"
