"""Reading a user's file as text, and pointing at places in it."""

import bisect
import codecs
import gzip
import hashlib
import re
import sys
import zlib
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import webencodings

from fairpsl_cli.core.errors import InputError, LimitError, Location, did_you_mean
from fairpsl_cli.core.journal import Journal

STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class Text:
    """A text to parse. One that sits inside another file, such as a formula in a spec, has an `origin`."""

    content: str
    path: str = "<text>"
    origin: Location | None = None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.content))]

    def locate(self, offset: int) -> Location:
        line = bisect.bisect_right(self._line_starts, offset)
        start = self._line_starts[line - 1]
        end = self._line_starts[line] - 1 if line < len(self._line_starts) else None
        excerpt, column = self.content[start:end], offset - start + 1
        if self.origin is None:
            return Location(self.path, line, column, excerpt)
        shift = self.origin.excerpt.find(excerpt, max(self.origin.column - 1, 0))
        if shift >= 0:
            return Location(self.origin.path, self.origin.line, shift + column, self.origin.excerpt)
        return Location(self.origin.path, self.origin.line, column, excerpt)


def read_bytes(path: Path, journal: Journal, limit: int, cited_at: Location | None = None) -> bytes:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else opener(path, "rb") as file:
            # In pieces, because asking for the limit at once would reserve that much memory.
            pieces, size = [], 0
            while size <= limit and (piece := file.read(2**22)):
                pieces.append(piece)
                size += len(piece)
    except FileNotFoundError:
        raise missing_file(path, cited_at) from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}", cited_at) from None
    if size > limit:
        raise LimitError(f"this file is over the limit of {limit // 2**20:,} MiB", Location(str(path)))
    data = b"".join(pieces)
    journal.hashes[str(path)] = hashlib.sha256(data).hexdigest()
    return data


def missing_file(path: Path, cited_at: Location | None = None) -> InputError:
    neighbours = [str(entry) for entry in path.parent.glob("*")]
    names = {Path(neighbour).name: neighbour for neighbour in neighbours}
    return InputError(f"{path} does not exist", cited_at, did_you_mean(path.name, names))


def decode(data: bytes, path: Path, encoding: str | None = None, remedy: str = "save it as UTF-8") -> str:
    """A byte-order mark decides the encoding, and else `encoding`. All line ends become LF."""
    name = encoding or "utf-8"
    try:
        "".encode(name)
        text: str = webencodings.decode(data, webencodings.Encoding(name, codecs.lookup(name)), errors="strict")[0]
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}", remedy="try cp1252, latin-1 or utf-16-le") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"this is not {name} text", Location(str(path), line), remedy) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"this is not {name} text: it has NUL characters", Location(str(path), line), remedy)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path, journal: Journal, limit: int, cited_at: Location | None = None) -> Text:
    return Text(decode(read_bytes(path, journal, limit, cited_at), path), str(path))
