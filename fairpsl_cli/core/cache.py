"""What is slow to build and the same for every run, kept beside the source or else in the user's cache folder."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# Each file starts with the SHA-256 of the rest of it.
_DIGEST_BYTES = 32


def cached(name: str, key: bytes, build: Callable[[], bytes]) -> bytes:
    """The content that `build` gives, from the cache if it is there. The `key` is all that the content depends on."""
    content = read(name, key)
    if not content:
        content = build()
        write(name, key, content)
    return content


def read(name: str, key: bytes) -> bytes | None:
    return next(filter(None, map(_read, _places(name, key))), None)


def write(name: str, key: bytes, content: bytes) -> None:
    """Stores the content in the first place that can be written to, if there is one."""
    for path in _places(name, key):
        if _write(path, content):
            break


def _places(name: str, key: bytes) -> list[Path]:
    user_folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111, since `Path` raises with no home
    file = f"{hashlib.sha256(key).hexdigest()[:16]}-{name}"
    return [Path(__file__).parent / "__pycache__" / file, user_folder / "fairpsl" / file]


def _read(path: Path) -> bytes | None:
    """The content of a cached file, or None if it is missing or, as after a crash or on a full disk, damaged."""
    with suppress(OSError):
        stored = path.read_bytes()
        digest = stored[:_DIGEST_BYTES]
        content = stored[_DIGEST_BYTES:]
        if digest == hashlib.sha256(content).digest():
            return content
    return None


def _write(path: Path, content: bytes) -> bool:
    """Writes a file whole or not at all, and returns whether it could."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            draft = Path(staging) / "new"
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(path)
        return True
    return False
