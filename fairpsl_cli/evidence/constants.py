"""The dictionary of constants. Ids follow the sorted order of the text, so they never depend on row order."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.core.strings import Strings
from fairpsl_cli.evidence.kinds import Kind

ABSENT = -1


def spelling(text: str, kind: Kind) -> str:
    """The one way in which a constant of this kind is stored."""
    with suppress(ValueError):
        return text if kind is Kind.TEXT else str(int(text) if kind is Kind.INTEGER else float(text))
    return text


@dataclass(frozen=True, eq=False)
class Constants:
    """`numbers` has each constant as a number, or NaN, and `numeric_rank` its exact place among typed numbers.

    `twins` are the constants that differ from another only in case or form, with a number for each such family.
    """

    strings: Strings
    numbers: Floats
    numeric_rank: Ints
    twins: tuple[Ints, Ints]

    @property
    def count(self) -> int:
        return len(self.strings)

    def id_of(self, text: str, kind: Kind = Kind.TEXT) -> int:
        name = spelling(text, kind)
        place = bisect_left(self.strings, name)
        return place if place < self.count and self.strings[place] == name else ABSENT

    def names(self, ids: Ints | Sequence[int]) -> list[str]:
        return self.strings.texts(np.asarray(ids, dtype=np.int64))
