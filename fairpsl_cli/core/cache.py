"""What is slow to build and the same for every run, kept beside the source or else in the user's cache folder."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def cached(name: str, key: bytes, build: Callable[[], bytes]) -> bytes:
    """The `key` is all that the content depends on."""
    user = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111, since `Path` raises with no home
    file = f"{hashlib.sha256(key).hexdigest()[:16]}-{name}"
    places = [Path(__file__).parent / "__pycache__" / file, user / "fairpsl" / file]
    if (content := next(filter(None, map(_read, places)), None)) is None:
        content = build()
        any(_write(path, content) for path in places)
    return content


def _read(path: Path) -> bytes | None:
    """A crash or a full disk may have left it cut short."""
    with suppress(OSError):
        content = path.read_bytes()
        return content[32:] if content[:32] == hashlib.sha256(content[32:]).digest() else None
    return None


def _write(path: Path, content: bytes) -> bool:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            (Path(staging) / "new").write_bytes(hashlib.sha256(content).digest() + content)
            (Path(staging) / "new").replace(path)
        return True
    return False
