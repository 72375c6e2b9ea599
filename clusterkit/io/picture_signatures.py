"""Telling a picture by its first bytes, without loading a library of pictures."""

import os
import re
import sys
import zlib
from contextlib import suppress
from io import BufferedReader
from typing import cast

_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",  # with its header's size, since a table may open with BMI
    "GIF": rb"GIF8[79]a",
}
_HEAD_BYTES = 4096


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
