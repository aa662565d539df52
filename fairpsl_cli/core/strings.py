"""Many strings in one block of bytes, at a fraction of the memory of Python's own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core.arrays import Ints


@dataclass(frozen=True, eq=False)
class Strings:
    data: bytes
    starts: Ints
    lengths: Ints

    @staticmethod
    def of(texts: Iterable[str]) -> "Strings":
        encoded = [text.encode("utf-8", "backslashreplace") for text in texts]
        lengths = np.fromiter(map(len, encoded), np.int32, len(encoded))
        return Strings(b"".join(encoded), np.cumsum(lengths, dtype=np.int64) - lengths, lengths)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> str:
        return self.data[self.starts[index] : self.starts[index] + self.lengths[index]].decode()

    def texts(self, indices: Ints) -> list[str]:
        starts = self.starts[indices]
        places = map(slice, starts.tolist(), (starts + self.lengths[indices]).tolist())
        return list(map(bytes.decode, map(self.data.__getitem__, places)))

    def holding(self, characters: bytes) -> Ints:
        """The strings with any of these bytes in them. It is for a block in order, with nothing replaced."""
        octets = np.frombuffer(self.data, np.uint8)
        found = np.concatenate(
            [np.empty(0, int), *(np.flatnonzero(octets == each) for each in characters if each in self.data)]
        )
        owners = np.searchsorted(self.starts, found, side="right") - 1
        return np.unique(owners[found < self.starts[owners] + self.lengths[owners]])

    def with_an_end_among(self, characters: bytes) -> Ints:
        """The strings that are empty, or start or end with one of these bytes."""
        octets, among = np.frombuffer(self.data or b" ", np.uint8), np.isin(np.arange(256), list(characters))
        first, last = (among[octets.take(each, mode="clip")] for each in (self.starts, self.starts + self.lengths - 1))
        return np.flatnonzero(first | last | (self.lengths == 0))

    def changed(self, indices: Ints, change: Callable[[str], str]) -> "Strings":
        if not len(indices):
            return self
        new, starts, lengths = Strings.of(map(change, self.texts(indices))), self.starts.copy(), self.lengths.copy()
        starts[indices], lengths[indices] = new.starts + len(self.data), new.lengths
        return Strings(self.data + new.data, starts, lengths)

    def and_an_empty_one(self) -> "Strings":
        """Index -1 is then the empty string."""
        return Strings(self.data, np.append(self.starts, 0), np.append(self.lengths, 0))
