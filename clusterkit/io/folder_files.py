"""Which files of a folder or a glob hold data."""

import glob
import os
import re
from itertools import takewhile
from pathlib import Path

from clusterkit.io.destination import FOLDER_SUFFIXES

READ_ONLY_PACKINGS = ".zst", ".bz2", ".xz"
_TEXTS = ".csv", ".tsv", ".jsonl", ".ndjson"
SUFFIXES = (
    *FOLDER_SUFFIXES,
    *(text + packing for text in _TEXTS for packing in (".gz", *READ_ONLY_PACKINGS)),
)
_HIDDEN = ("_", ".")


def find_files(source: str) -> tuple[Path, list[Path]]:
    """The folder that `source` names outright, and the files of data below it."""
    given = Path(source)
    if given.is_file():
        return given.absolute().parent, [given.absolute()]
    hidden = set(_HIDDEN)
    if given.is_dir():
        root = given
        inside = glob.glob(os.path.join(glob.escape(source), "**", "*"), recursive=True)
        found = [path for path in inside if path.lower().endswith(SUFFIXES)]
    else:
        root = Path(*takewhile(lambda name: glob.escape(name) == name, given.parts))
        found = glob.glob(source, recursive=True)
        hidden -= {name[0] for name in given.relative_to(root).parts}  # typed, so wanted
    paths = [
        path.absolute()
        for path in map(Path, sorted(found, key=_natural))
        if path.is_file() and not any(name[0] in hidden for name in path.relative_to(root).parts)
    ]
    return root.absolute(), paths


def _natural(path: str) -> list[str]:
    """Sorts part.2 before part.10, the order in which Dask wrote them."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]
