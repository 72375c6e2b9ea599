"""Telling a picture by its first bytes, without loading a library of pictures."""

import os
import sys
from contextlib import suppress
from io import BufferedReader
from typing import cast

_PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")
_HEAD_BYTES = 64


def starts_a_picture(head: bytes) -> bool:
    return head.startswith(_PICTURES)


def is_picture(path: str | None) -> bool:
    """A look that takes nothing from standard input, and leaves a named pipe alone."""
    with suppress(OSError, ValueError, AttributeError):
        if path is None or path == "-":
            return starts_a_picture(cast(BufferedReader, sys.stdin.buffer).peek(_HEAD_BYTES))
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return starts_a_picture(file.read(_HEAD_BYTES))
    return False
