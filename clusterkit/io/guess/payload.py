"""What a file holds: text in which encoding, or a table in which sheet or matrix."""

import codecs
import re
from typing import Any

from clusterkit.errors import DataError
from clusterkit.io.byte_source import ByteSource

_ROWS_TO_JUDGE = 1000
_REMARKS, _MOST_REMARKS = (b"#", b"//", b"```"), 20
UNKNOWN_FORMAT = "not a format that clusterkit reads"
# The control codes that no text has. Hive parts cells with 1, and others do with 28 to 31.
_CONTROLS = bytes([0, *range(2, 9), *range(14, 26)])
_WIDE_CODECS = "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"
_GEOJSON = re.compile(
    rb'\{[^{}]*("type"\s*:\s*"FeatureCollection"|"features"\s*:\s*\[\s*\{[^{}]*"Feature")'
)


def find_encoding(source: ByteSource, asked: str | None) -> tuple[str, bool]:
    """The codec of a text, with its byte order, and whether a byte-order mark opens it."""
    head = source.head(1 << 16)
    big_endian = head.startswith(codecs.BOM_UTF16_BE)
    encoding = asked or "utf-8"
    has_mark = big_endian or (head.startswith(codecs.BOM_UTF16_LE) and head[2:4] != bytes(2))
    if asked is None and not has_mark and is_binary(head):
        raise DataError(f"{source.name} is {_what_binary_is(head[:1024])}")
    if asked is None and not head.isascii():
        import charset_normalizer

        whole_lines = head[: head.rfind(b"\n") + big_endian] if len(head) == 1 << 16 else head
        readings = charset_normalizer.from_bytes(
            whole_lines, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
        )
        if not readings:
            raise DataError(
                f"{source.name} is not UTF-8, UTF-16 or Windows text; name its --encoding"
            )
        # Numbers give the library no language to rank by, and valid UTF-8 is no accident.
        encoding = min(readings, key=lambda reading: reading.encoding != "utf_8").encoding
    encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-be" if big_endian else "-le"
    return encoding, head[:4].decode(encoding, "ignore").startswith("\ufeff")


def is_binary(text: bytes) -> bool:
    """A stray control code, or padding at the end, leaves a text a text."""
    head = text[:1024].rstrip(b"\0") or text[:1024]
    return len(head) - len(head.translate(None, _CONTROLS)) > 1 + len(head) // 40


def _what_binary_is(head: bytes) -> str:
    for codec in _WIDE_CODECS:
        text = head.decode(codec, "replace")
        if "\0" not in text and len(re.findall(r"[ -~\t\r\n]", text)) > 0.7 * len(text):
            return f"text in a wide encoding; pass --encoding {codec}"
    return UNKNOWN_FORMAT


def is_json_lines(source: ByteSource, skip_rows: int) -> bool:
    """Whether an object opens the text, in UTF-8 or UTF-16. Other JSON is refused."""
    text = source.head(1 << 16).replace(b"\0", b"").split(b"\n", skip_rows)[-1]
    text = text.lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    # Remarks are no part of JSON Lines, but its reader is the one to say so.
    lines = (line.strip() for line in text.split(b"\n", _MOST_REMARKS))
    first = next((line for line in lines if line and not line.startswith(_REMARKS)), b"")
    opening = first[:99].replace(b" ", b"")
    if _GEOJSON.match(text):
        raise DataError(f"{source.name} is GeoJSON; pipe it through jq -c '.features[]'")
    if re.match(rb"\[\s*\[[^\[\]]*\]\s*,", text):
        raise DataError(f"{source.name} is a JSON array; pipe it through jq -r '.[] | @csv'")
    if opening in (b"[", b"{") or opening.startswith(b'[{"'):
        raise DataError(
            f"{source.name} is JSON, but not an object on each line; "
            f"pipe it through jq -c {'.' if opening == b'{' else repr('.[]')}"
        )
    return opening.startswith((b'{"', b"{}"))


def fullest_sheet(sheets: list[Any]) -> Any:
    def count_numbers(sheet: Any) -> tuple[int, int]:
        rows = sheet.to_python(nrows=_ROWS_TO_JUDGE)
        if rows and rows[0][:3] == ["column", "used", "separation"]:  # our own profile
            return 0, 0
        return sum(type(cell) in (int, float) for row in rows for cell in row), len(rows)

    return max(sheets, key=count_numbers)


def likely_tables(shapes: dict[str, tuple[int, ...]]) -> list[str]:
    """The matrices, or failing those the vectors."""
    matrices = [name for name, shape in shapes.items() if min(shape) > 1]
    return matrices or [name for name, shape in shapes.items() if max(shape) > 1]
