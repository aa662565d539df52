"""A beam search over conjunctions of conditions, on bitsets of the people in the search half."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.discovery.conditions import MOST_CONJUNCTS, Condition, Conditions
from fairpsl_cli.statistics.disparity import Sample, z_scores

Bits = NDArray[np.uint64]
_WIDTH, _DEPTH = 30, 6
_SAME_PEOPLE = 0.9
_SCORE_LEVELS = 63


@dataclass(frozen=True, eq=False)
class Candidate:
    """`parts` holds each condition's own bitset. `merit` is z²/2, less a price for each atom."""

    conditions: tuple[Condition, ...]
    parts: tuple[Bits, ...]
    bits: Bits
    merit: float

    @property
    def complexity(self) -> float:
        return sum(condition.complexity for condition in self.conditions)


def _count(bits: Bits) -> NDArray[np.int64]:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


class _Layout:
    """People in order of stratum, each stratum starting on a new word, so that counts by stratum are sums of words."""

    def __init__(self, sample: Sample) -> None:
        self._sizes = sample.moments()[0]
        words = np.maximum(np.ceil(self._sizes / 64), 1).astype(np.int64)
        self._first_words, self._length = np.cumsum(words) - words, 64 * int(words.sum())
        order = np.argsort(sample.stratum, kind="stable")
        padding = 64 * self._first_words - (np.cumsum(self._sizes) - self._sizes).astype(np.int64)
        self._positions = np.empty(len(order), dtype=np.int64)
        self._positions[order] = np.arange(len(order)) + padding[sample.stratum[order]]
        # Scores become a few planes of bits. Yes/no outcomes are one.
        self._levels = 1 if np.isin(sample.outcome, (0, 1)).all() else _SCORE_LEVELS
        lowest, span = sample.outcome.min(), np.ptp(sample.outcome) or 1
        level = np.rint((sample.outcome - lowest) / span * self._levels).astype(np.int64)
        self._planes = self.pack(
            np.array([level >> plane & 1 for plane in range(self._levels.bit_length())], dtype=bool)
        )
        self._sizes, self._means, self._variances = Sample(level.astype(np.float64), sample.stratum).moments()

    def pack(self, masks: Mask) -> Bits:
        spread = np.zeros((len(masks), self._length), dtype=bool)
        spread[:, self._positions] = masks
        return np.packbits(spread, axis=1).view(np.uint64)

    def unpack(self, bits: Bits) -> Mask:
        return np.unpackbits(bits.view(np.uint8))[self._positions].astype(bool)

    def z_scores(self, bits: Bits, smallest: int) -> Floats:
        """Minus infinity for a group, or a remainder, that is too small."""
        counts = np.add.reduceat(np.bitwise_count(bits), self._first_words, axis=1, dtype=np.int64)
        sums = sum(_count(bits & plane) << power for power, plane in enumerate(self._planes))
        scores = z_scores((counts * self._means).sum(axis=1) - sums, counts, self._sizes, self._variances)
        sizes = counts.sum(axis=1)
        return np.where(np.minimum(sizes, len(self._positions) - sizes) >= smallest, scores, -np.inf)


class Search:
    def __init__(self, conditions: Conditions, sample: Sample, smallest: int) -> None:
        self._conditions, self._sample, self._smallest, self._layout = conditions, sample, smallest, _Layout(sample)
        self._narrowed: dict[Condition, tuple[list[Condition], Bits]] = {}
        distinct: dict[bytes, tuple[Condition, Bits]] = {}
        for batch, masks in conditions.simple():
            packed = self._layout.pack(masks)
            for index in np.flatnonzero((_count(packed) >= smallest) & ~masks.all(axis=1)):
                known = distinct.get(key := packed[index].tobytes())
                if known is None or batch[index].complexity < known[0].complexity:
                    distinct[key] = batch[index], packed[index]
        self._pool = [condition for condition, _ in distinct.values()]
        self._pool_bits = np.array([bits for _, bits in distinct.values()])
        # Chance alone gains about the logarithm of the number of ways to add an atom.
        self._price = max(2.0, 0.7 * math.log(len(self._pool) + 1))
        self.scored = 0

    def _best_of(
        self, kept: Candidate | None, skipped: int | None, batch: list[Condition], bits: Bits
    ) -> Iterator[Candidate]:
        """The best ways to add one of the batch to a candidate's conditions, in place of the `skipped` one."""
        others = [index for index in range(len(kept.conditions)) if index != skipped] if kept else []
        conditions, parts = (tuple(getattr(kept, name)[index] for index in others) for name in ("conditions", "parts"))
        joined = bits & np.bitwise_and.reduce(parts) if parts else bits
        z = self._layout.z_scores(joined, self._smallest)
        complexity = sum(each.complexity for each in conditions) + np.array([each.complexity for each in batch])
        merit = np.where(z > 0, z * z / 2 - self._price * complexity, -np.inf)
        self.scored += len(batch)
        for index in np.argsort(-merit, kind="stable")[: 4 * _WIDTH]:
            if merit[index] > -np.inf:
                yield Candidate(
                    (*conditions, batch[index]), (*parts, bits[index]), joined[index].copy(), float(merit[index])
                )

    def _refinements(self, candidate: Candidate) -> Iterator[Candidate]:
        if len(candidate.conditions) < MOST_CONJUNCTS:
            yield from self._best_of(candidate, None, self._pool, self._pool_bits)
        for index, condition in enumerate(candidate.conditions):
            if len(candidate.conditions) > 1:
                yield from self._best_of(candidate, index, self._pool, self._pool_bits)
            if condition.path and 0 < len(condition.attributes) < MOST_CONJUNCTS:
                if condition not in self._narrowed:
                    batch, masks = self._conditions.narrowed(condition)
                    self._narrowed[condition] = batch, self._layout.pack(masks)
                yield from self._best_of(candidate, index, *self._narrowed[condition])

    def run(self) -> list[Candidate]:
        """Candidates from the best down, with no two that select nearly the same people."""
        if not self._pool:
            return []
        beam = _varied(list(self._best_of(None, None, self._pool, self._pool_bits)), _WIDTH)
        found = list(beam)
        for _ in range(_DEPTH - 1):
            seen = {candidate.bits.tobytes(): candidate.merit for candidate in found}
            refined = (each for candidate in beam for each in self._refinements(candidate))
            beam = _varied([each for each in refined if each.merit > seen.get(each.bits.tobytes(), -np.inf)], _WIDTH)
            found += beam
        return _varied(found, len(found))

    def choose(self, candidates: list[Candidate], most: int) -> list[Candidate]:
        """Takes the best, then the best of what that one does not explain, and so on."""
        sample = self._sample
        chosen: list[Candidate] = []
        waiting = {candidate: self._layout.unpack(candidate.bits) for candidate in candidates}
        while waiting and len(chosen) < most:
            merits = {
                each: max(sample.z_score(mask), 0) ** 2 / 2 - self._price * each.complexity
                for each, mask in waiting.items()
            }
            best = max(merits, key=merits.__getitem__) if chosen else candidates[0]
            if chosen and merits[best] <= 0:
                break
            chosen.append(best)
            sample = sample.also_within(waiting.pop(best))
        return chosen


def _varied(candidates: list[Candidate], most: int) -> list[Candidate]:
    """The best few. Of two that select nearly the same people, the simpler stays."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: -each.merit):
        if len(kept) == most:
            break
        if kept:
            others = np.array([each.bits for each in kept])
            overlaps = _count(others & candidate.bits) / _count(others | candidate.bits)
            if overlaps[nearest := int(overlaps.argmax())] >= _SAME_PEOPLE:
                if candidate.complexity < kept[nearest].complexity - 0.4:
                    kept[nearest] = candidate
                continue
        kept.append(candidate)
    return kept
