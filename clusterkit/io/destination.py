"""Where output goes. A file is written whole or not at all."""

import errno
import gzip
import os
import stat
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from numpy.typing import NDArray

from clusterkit.errors import OptionError, OutputError
from clusterkit.options import OUTPUT_FORMATS
from clusterkit.support.arrays import Columns

FOLDER_SUFFIXES = tuple(suffix for suffixes in OUTPUT_FORMATS.values() for suffix in suffixes)
_TABLE_SUFFIXES = (*FOLDER_SUFFIXES, ".xlsx")
# Suffixes that promise a format. Any other, such as .txt or .tmp, takes whatever is written.
_FORMATS = (
    ".csv .tsv .parquet .json .jsonl .ndjson .geojson .yaml .yml .toml .xml .arff "
    ".arrow .arrows .feather .ipc .pq .parq .orc .avro .db .sqlite .sqlite3 .duckdb .sql "
    ".xlsx .xlsm .xlsb .xls .ods .numbers .dbf .shp .gpkg .dta .sav .sas7bdat .xpt "
    ".rds .rda .rdata .mat .npy .npz .h5 .hdf .hdf5 .nc .zarr .pkl .pickle .joblib .onnx "
    ".html .htm .md .tex .rtf .doc .docx .odt .pptx .pdf .png .svg .jpg .jpeg .gif .tif .tiff "
    ".zip .bz2 .xz .zst .lz4 .7z .rar .tar .tgz .zstd .br .lzma .snappy .z "
    ".safetensors .fvecs .ivecs .bvecs .fbin .u8bin .pt .pth .ckpt .gguf .faiss .lance .tfrecord "
    ".libsvm .svm .svmlight .mtx .h5ad .loom .fits .fst .qs .jld2 .msgpack .bson .cbor .pb "
    ".xltx .xltm .fods .mdb .accdb .zsav .por .jmp .ipynb .kml .kmz .gpx .gml .fgb .topojson "
    ".geoparquet .las .laz .ply .nii .dcm .nrrd .webp .bmp .avif .heic .jxl .jp2 .ppm .pgm .eps .ps"
)
_HAVE_HEADERS = ".csv", ".tsv", ".xlsx"
_GZIP_LEVEL = 3  # nearly as small as the default of 9, and many times as fast


@dataclass
class Sink:
    file: IO[bytes]
    suffix: str = ""  # in lower case, without any .gz
    is_begun: bool = False
    # For a workbook: the name of the sheet, and any small tables that follow on their own.
    title: str = "rows"
    appendix: dict[str, Columns] = field(default_factory=dict)
    hidden: Collection[str] = ()  # the input's columns that it leaves out
    codec: str | None = None  # inside a Parquet or Arrow file, if not the usual one
    types: list[Any] | None = None  # of the input's columns, if found before the fit

    def write(self, data: bytes) -> None:
        self.is_begun = True
        self.file.write(data)


class Destination:
    """A file, or standard output if `path` is None or "-". It is checked at once.

    `kind` names the format, for a pipe or a file whose suffix does not.
    """

    def __init__(self, path: str | os.PathLike[str] | None, kind: str | None = None) -> None:
        self.path = None if path is None or path == "-" else os.fspath(path)
        self._zipped = (self.path or "").lower().endswith(".gz")
        self.suffix = suffix_of(self.path)
        self.codec: str | None = None
        if kind:
            self._choose(kind)
        if self.path is not None:
            with self._errors():
                self._check(self.path)

    def _choose(self, kind: str) -> None:
        suffixes = OUTPUT_FORMATS[kind]
        if self.suffix in _TABLE_SUFFIXES and self.suffix not in suffixes:
            raise OptionError(f"--output-format {kind} contradicts -o {self.path}; leave it out")
        if names_a_format(self.suffix) and self.suffix not in suffixes:
            raise OptionError(
                f"--output-format {kind} contradicts -o {self.path}; name a {suffixes[0]} file"
            )
        if kind in ("parquet", "arrow") and self.path is None and sys.stdout.isatty():
            raise OptionError(f"--output-format {kind} is not text; add -o FILE or pipe the output")
        self.suffix = self.suffix if self.suffix in suffixes else suffixes[0]

    def adopt(self, suffix: str, is_zipped: bool, codec: str | None) -> None:
        """Write this format, whatever the name says."""
        self.suffix, self._zipped, self.codec = suffix, is_zipped, codec

    def check_table(self, can_save: bool = False) -> None:
        advice = "name a .csv, .tsv, .parquet, .jsonl, .arrow or .xlsx file"
        if can_save and str(self.path).lower().endswith(".mat"):
            advice = f"use --save {self.path}"
        self._check_format("a table", _TABLE_SUFFIXES, advice)

    def check_json(self) -> None:
        self._check_format("JSON", (".json",), "name a .json file")

    def _check_format(self, what: str, suffixes: tuple[str, ...], advice: str) -> None:
        if names_a_format(self.suffix) and self.suffix not in suffixes:
            raise OptionError(f"cannot write {what} as {self.suffix}; {advice}")

    @contextmanager
    def open(self) -> Iterator[Sink]:
        with self._errors(), self._open_file() as file:
            if self._zipped:
                with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as zipped:
                    yield Sink(cast(IO[bytes], zipped), self.suffix, codec=self.codec)
            else:
                yield Sink(file, self.suffix, codec=self.codec)
            file.flush()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            # This is how Windows says that a pipe's reader has gone.
            if sys.platform == "win32" and error.errno == errno.EINVAL and self.path is None:
                raise BrokenPipeError from error
            name = "standard output" if self.path is None else self.path
            raise OutputError(f"cannot write {name}: {error.strerror or error}") from error

    @staticmethod
    def _check(path: str) -> None:
        if os.path.isdir(path) or not os.path.basename(path):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not _is_stream(path):
            with _draft(path):
                pass

    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        if self.path is None:
            sys.stdout.flush()
            yield sys.stdout.buffer
        elif _is_stream(self.path):
            with open(self.path, "ab") as file:
                yield file
        else:
            with _draft(self.path) as (file, draft, target):
                with suppress(FileNotFoundError):
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                yield file
                file.close()
                draft.replace(target)


def suffix_of(path: str | None) -> str:
    return Path((path or "").lower().removesuffix(".gz")).suffix


def names_a_format(suffix: str) -> bool:
    return suffix in _FORMATS.split()


def refuse_headless(suffix: str) -> None:
    """For --no-output-header."""
    if names_a_format(suffix) and suffix not in _HAVE_HEADERS:
        raise OptionError(
            f"--no-output-header is for CSV and workbooks, not {suffix}; leave it out"
        )


def _is_stream(path: str) -> bool:
    """Devices, pipes and open descriptors are written to, never replaced."""
    descriptor = path.startswith(("/dev/std", "/dev/fd/"))
    return descriptor or (os.path.exists(path) and not os.path.isfile(path))


@contextmanager
def _draft(path: str) -> Iterator[tuple[IO[bytes], Path, Path]]:
    """A new file beside the one that `path` leads to. It is gone afterwards unless renamed."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".clusterkit-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            yield file, draft, target
    finally:
        with suppress(OSError):
            draft.unlink()


def check_mat_size(name: str, size: int) -> None:
    if size >= 1 << 31:
        raise OutputError(f"{name} is past the 2 GB that a MAT-file holds; save to a folder")


def save_mat(destination: Destination, variables: Mapping[str, NDArray[Any]]) -> None:
    """Write a MAT-file that MATLAB and Octave load. Vectors become columns."""
    from scipy.io import savemat

    for name, array in variables.items():
        check_mat_size(name, getattr(array, "nbytes", 0))
    with destination.open() as sink:
        savemat(sink.file, variables, oned_as="column")
