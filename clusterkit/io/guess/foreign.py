"""Formats that clusterkit does not read: what each is called, and a way to convert it."""

import io
import re
from contextlib import suppress

from clusterkit.io.guess.payload import UNKNOWN_FORMAT, is_binary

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
