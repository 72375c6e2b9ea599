"""Machine code on disk, kept for each version of the kernels' source and each kind of processor."""

import os
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_HERE = Path(__file__).parent


class Code(NamedTuple):
    kernels: list[str]
    object_file: bytes


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "clusterkit")]
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [_HERE / "__pycache__", *[Path(users, "clusterkit")] * os.path.isabs(users)]


@cache
def _source_digest() -> int:
    shared = (_HERE.parent / "hard" / name for name in ("moves.py", "swaps.py"))
    return zlib.crc32(b"".join(map(Path.read_bytes, [*sorted(_HERE.glob("*.py")), *shared])))


def _stem(module: str) -> str:
    return f"{module}-{_source_digest():08x}-"


def _file_name(module: str, processor: str) -> str:
    return f"{_stem(module)}{zlib.crc32(processor.encode()):08x}.kernels"


@cache
def may_have(module: str) -> bool:
    """For any processor, since it takes LLVM to tell which one this is."""
    for folder in _folders():
        with suppress(OSError):
            if any(name.startswith(_stem(module)) for name in os.listdir(folder)):
                return True
    return False


def read(module: str, processor: str) -> Code | None:
    for folder in _folders():
        with suppress(OSError):
            content = (folder / _file_name(module, processor)).read_bytes()
            # Running a damaged file could crash, or worse.
            if content[4:] and zlib.crc32(content[4:]).to_bytes(4) == content[:4]:
                names, _, object_file = content[4:].partition(b"\n")
                return Code(names.decode().split(), object_file)
    return None


def write(module: str, processor: str, code: Code) -> None:
    """Into the first folder that takes it. If none does, each run compiles."""
    content = " ".join(code.kernels).encode() + b"\n" + code.object_file
    for folder in _folders():
        draft = folder / f"{os.urandom(6).hex()}.part"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(zlib.crc32(content).to_bytes(4) + content)
            draft.replace(folder / _file_name(module, processor))
            return
        except OSError:
            with suppress(OSError):
                draft.unlink()
