"""Reading a user's file as text, and pointing at places in it."""

import codecs
import gzip
import hashlib
import sys
import zlib
from contextlib import nullcontext
from pathlib import Path

import webencodings

from fairpsl_cli.core.errors import InputError, LimitError, Location, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.passwords import is_server_address
from fairpsl_cli.core.text import Text

STANDARD_INPUT = Path("-")
_BYTES_AT_ONCE = 2**22


def read_bytes(path: Path, journal: Journal, limit: int, cited_at: Location | None = None) -> bytes:
    """Reads a file of at most `limit` bytes, and notes its hash. `-` is standard input, and a .gz file is unpacked.

    `cited_at` is where the user named the file, which is where an error in opening it points.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else opener(path, "rb") as file:
            # In pieces, because asking for the limit at once would reserve that much memory.
            pieces = []
            size = 0
            while size <= limit and (piece := file.read(_BYTES_AT_ONCE)):
                pieces.append(piece)
                size += len(piece)
    except FileNotFoundError:
        raise missing_file(path, cited_at) from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}", cited_at) from None
    if size > limit:
        raise LimitError(f"this file is over the limit of {limit // 2**20:,} MiB", Location(str(path)))
    data = b"".join(pieces)
    journal.hashes[str(path)] = hashlib.sha256(data).hexdigest()
    return data


def missing_file(path: Path, cited_at: Location | None = None) -> InputError:
    """The error for a path that does not exist. It suggests a similar name, and never quotes a server's address."""
    if any(is_server_address(f"{part}/") for part in path.parts):
        return misplaced_address(cited_at)
    names = [neighbour.name for neighbour in path.parent.glob("*")]
    return InputError(f"{path} does not exist", cited_at, did_you_mean(path.name, names))


def misplaced_address(place: Location | None) -> InputError:
    remedy = "in a manifest, give it as a table's `database`, with a `query`"
    return InputError("the address of a database cannot stand here", place, remedy)


def decode(data: bytes, path: Path, encoding: str | None = None, remedy: str = "save it as UTF-8") -> str:
    """Decodes a file's bytes by their byte-order mark, or else by `encoding`. All line ends become LF."""
    name = encoding or "utf-8"
    try:
        # This refuses a codec that is not for text, such as base64.
        "".encode(name)
        fallback = webencodings.Encoding(name, codecs.lookup(name))
        text: str
        text, _ = webencodings.decode(data, fallback, errors="strict")
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}", remedy="try cp1252, latin-1 or utf-16-le") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"this is not {name} text", Location(str(path), line), remedy) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"this is not {name} text: it has NUL characters", Location(str(path), line), remedy)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end each bring their own mark.
    return text.replace("\n\ufeff", "\n")


def read_text(path: Path, journal: Journal, limit: int, cited_at: Location | None = None) -> Text:
    return Text(decode(read_bytes(path, journal, limit, cited_at), path), str(path))
