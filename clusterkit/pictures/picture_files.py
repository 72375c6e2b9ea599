"""Reading and writing a picture in any format. Each format's library loads when it is needed."""

import io
import warnings
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from typing import Protocol, cast

from clusterkit.errors import DataError, DataWarning, OptionError, warn
from clusterkit.io.byte_source import ByteSource
from clusterkit.io.destination import Destination
from clusterkit.io.formats.typed import damaged
from clusterkit.io.guess.file_kind import picture_format
from clusterkit.pictures.picture import Canvas, Painting, Picture
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.memory import Workspace

SUFFIXES = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WebP",
    ".bmp": "BMP",
    ".gif": "GIF",
}
_CODECS = dict.fromkeys(SUFFIXES.values(), "pillow_formats") | {"TIFF": "tiff"}
_WRITTEN = "PNG", "JPEG", "TIFF"


class Codec(Protocol):
    """A module of this package that knows one or more formats."""

    def decode(self, content: io.BytesIO, form: str, name: str, threads: int) -> Picture:
        """It calls `check_size` before it decodes a pixel."""

    def lacks(self, canvas: Canvas, form: str) -> str | None:
        """What the format cannot hold of such an output, if anything."""

    def encode(self, painting: Painting, form: str, file: io.BytesIO) -> None: ...


def _codec(form: str) -> Codec:
    return cast(Codec, import_module(f"clusterkit.pictures.{_CODECS[form]}"))


def read_picture(path: str | None, threads: int = 1) -> Picture:
    """From a file, or from standard input if `path` is None or "-"."""
    with closing(ByteSource.open(path, Workspace())) as source:
        form = picture_format(source.head(512))
        if form is None:
            raise DataError(f"{source.name} is not a picture in {', '.join(_CODECS)}")
        codec, content = _codec(form), io.BytesIO(source.whole().data)
    # Libraries warn of odd tags, and of a size that is checked here.
    with damaged(source.name, form), warnings.catch_warnings(action="ignore"):
        return codec.decode(content, form, source.name, threads)


def suffix_for(canvas: Canvas) -> str:
    """That of the most widely read format that loses nothing."""
    needs_tiff = canvas.source.georeference or _codec("PNG").lacks(canvas, "PNG")
    return ".tif" if needs_tiff else ".png"


class PictureFile:
    """Where a picture goes. What its format cannot hold is refused at once."""

    def __init__(self, path: str, canvas: Canvas) -> None:
        self._destination, self._canvas = Destination(path), canvas
        self._form = SUFFIXES[self._destination.suffix]
        self._check(canvas)
        if canvas.source.georeference and self._form != "TIFF":
            message = f"{self._form} has no geo tags; to keep the map's place, give -o a .tif file"
            warn(DataWarning(message))

    def _check(self, canvas: Canvas) -> None:
        if self._form not in _WRITTEN:
            problem = f"{self._form} is read, but not written"
        elif what := _codec(self._form).lacks(canvas, self._form):
            problem = f"{self._form} cannot hold {what}"
        else:
            return
        raise OptionError(f"{problem}; give -o a {suffix_for(canvas)} file")

    def write(self, labels: Ints, colours: Floats) -> None:
        canvas = replace(self._canvas, clusters=len(colours))
        self._check(canvas)  # a file of centres may have set their number
        encoded = io.BytesIO()  # TIFF is not written front to back
        _codec(self._form).encode(canvas.painted(labels, colours), self._form, encoded)
        with self._destination.open() as sink:
            sink.write(encoded.getvalue())
