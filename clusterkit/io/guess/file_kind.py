"""What a file holds: text in which encoding, a table in which sheet or matrix, a picture, or a
format that clusterkit does not read, with a way to convert it.
"""

import codecs
import io
import os
import re
import sys
import zlib
from contextlib import suppress
from io import BufferedReader
from typing import Any, cast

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
_AS_NPY = "save its matrix with numpy.save"
_BY_OPENING = {
    (b"# Created by Octave", b"Octave-1-"): "in Octave's format; save it with -v7 or -ascii",
    (b"%PDF-",): "a PDF; copy its table into a workbook",
    (b"HEADER RECORD*******",): "a SAS file; convert it with pandas.read_sas and to_parquet",
}
_BINARY = {
    rb"\0\0\0[\x10-\x3c]ftyp": "HEIC or AVIF; save it as JPEG",
    rb"\x89HDF": f"an HDF5 file; {_AS_NPY}, or in MATLAB or Octave with -v7",
    rb"CDF[\x01\x02\x05]": f"a NetCDF file; open it with xarray, and {_AS_NPY}",
    rb'.{4}\0{4}\{\s*"': f"a safetensors file; open it with safetensors.numpy, and {_AS_NPY}",
    rb"\x80[\x02-\x05]": f"a Python pickle; {_AS_NPY}, or its DataFrame with to_parquet",
    rb"FEA1": "in the first Feather format; save it again with a newer library",
    rb"\$FL[23]@": "an SPSS file; save it from SPSS or PSPP as CSV",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS file; convert it with pandas.read_sas and to_parquet",
    rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]": "an R data file; load it in R, and use write.csv",
    rb".{344}n[+i]1\0|.{4}n[+i]2\0": f"a NIfTI volume; open it with nibabel, and {_AS_NPY}",
    rb"SQLite format 3\0": "an SQLite database; export a table with sqlite3 -csv -header",
    rb"ORC[\0-\x1f]": "an ORC file; convert it with pandas.read_orc and to_parquet",
    rb"Obj\x01": "an Avro file; save it as Parquet",
    rb"\x04\x22\x4d\x18|\x1f\x9d": "packed by lz4 or compress; unpack it first",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar(  )?\0": "an archive; unpack it first",
}
_MARKUP = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype html|html|table)\b")
_LIBSVM_LINE = re.compile(rb"[-+.,\deE]*(\s+qid:\d+)?((\s+\d+:[-+.\deE]+)*)\s*")
_CLOCK_TIMES = re.compile(rb"(\s+\d\d?:[0-5]\d(\.\d+)?)*")
_LIBSVM = (
    "in LIBSVM format; read it with sklearn.datasets.load_svmlight_file, "
    "and save the matrix with scipy.sparse.save_npz"
)
_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",  # with its header's size, since a table may open with BMI
    "GIF": rb"GIF8[79]a",
}
_HEAD_BYTES = 4096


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


def foreign_format(head: bytes, has_delimiter: bool) -> str | None:
    """Going by a file's first bytes. Text that `has_delimiter` by the user's word is a table."""
    for openings, what in _BY_OPENING.items():
        if head.startswith(openings):
            return what
    for signature, what in _BINARY.items() if b"\0" in head or is_binary(head) else ():
        if re.match(signature, head, re.DOTALL):
            return what
    if has_delimiter:
        return None
    if _MARKUP.match(head):
        return "XML or HTML; open it in a spreadsheet, and save it as CSV"
    return _LIBSVM if _is_libsvm(head) else None


def _is_libsvm(head: bytes) -> bool:
    """Each line is a class, then pairs such as 7:0.5, which a time of day resembles."""
    if b":" not in head:
        return False
    whole = head.rpartition(b"\n")[0] or head.rpartition(b" ")[0]
    lines = [_LIBSVM_LINE.fullmatch(line.partition(b"#")[0]) for line in whole.splitlines()]
    return all(lines) and not all(_CLOCK_TIMES.fullmatch(line[2]) for line in lines if line)


def foreign_container(content: bytes) -> str | None:
    """Other files than workbooks come in their two containers."""
    import zipfile

    if not content.startswith(b"PK"):
        streams = ("Workbook", "Book", "EncryptedPackage")
        is_book = any(stream.encode("utf-16-le") in content for stream in streams)
        return (
            None if is_book or "Root Entry".encode("utf-16-le") not in content else UNKNOWN_FORMAT
        )
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not any(name.startswith(("xl/", "content.xml")) for name in archive.namelist()):
            return "a zip archive with no workbook in it; unpack it first"
    return None


def picture_format(head: bytes) -> str | None:
    return next((name for name, sign in _SIGNATURES.items() if re.match(sign, head, re.S)), None)


def is_picture(path: str | None) -> bool:
    """A look that takes nothing from standard input, and leaves a named pipe alone."""
    head = b""
    with suppress(OSError, ValueError, AttributeError, zlib.error):
        if path is None or path == "-":
            head = cast(BufferedReader, sys.stdin.buffer).peek(_HEAD_BYTES)
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(_HEAD_BYTES)
        head = zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES)  # if it is gzip
    return picture_format(head) is not None
