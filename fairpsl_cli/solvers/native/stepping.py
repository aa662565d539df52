"""The two sides of PDHG, the variables and the multipliers, laid out as the kernel takes them."""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, dot
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.threads import thread_count
from fairpsl_cli.kernels import layouts as at
from fairpsl_cli.kernels.loading import address, kernels
from fairpsl_cli.solvers.problem.form import StandardForm
from fairpsl_cli.solvers.problem.pieces import Pieces
from fairpsl_cli.solvers.problem.sparse import arrays_of
from fairpsl_cli.solvers.problem.summaries import Lengths

# How many variables one job moves.
_CHUNK_SIZE = 4096
# Rows with fewer entries than this are one shard.
_PARALLEL_ENTRIES = 30_000
_MOST_SHARDS = 8
# Each shard has a force for every variable, so it should have this many entries for each.
_ENTRIES_FOR_A_VARIABLE = 3
# A row costs as much as this many entries, beside its own.
_ROW_WORK = 2
# PDHG converges only with steps strictly below the limit that the rows' norms set.
_SHARE_OF_LONGEST_STEP = 0.998
# In one of this many rounds, the slower of one thread and all threads is timed again.
_ROUNDS_BETWEEN_TRIALS = 32

# The kernel's arguments for a side that does not move.
_NO_VARIABLES = dict.fromkeys(
    ["x", "x_anchor", "x_latest", "stiffness", "first_piece", "piece_at", "left", "right", "slope", "curvature"]
)
_NO_ROWS = dict.fromkeys(
    ["y", "y_anchor", "y_latest", "y_move", "constant", "weight", "kind", "step_size", "first_block", "blocks"]
)


class Primal:
    """The variables' side: the `current` iterate, its `anchor`, the `latest` PDHG point, and that point `reflected`.

    A variable's `stiffness` is the inverse of its step size.
    """

    def __init__(self, pieces: Pieces, stiffness: Floats, x: Floats) -> None:
        self.stiffness = stiffness
        self.current = x.copy()
        self.anchor = x.copy()
        self.latest = x.copy()
        self.reflected = x.copy()
        first_piece = pieces.first.astype(np.int32)
        self.arguments: dict[str, Any] = {
            "x": self.current,
            "x_anchor": self.anchor,
            "x_latest": self.latest,
            "stiffness": stiffness,
            "first_piece": first_piece,
            "piece_at": first_piece[:-1].copy(),
            "left": np.ascontiguousarray(pieces.left),
            "right": np.ascontiguousarray(pieces.right),
            "slope": np.ascontiguousarray(pieces.slope),
            "curvature": np.ascontiguousarray(pieces.curvature),
        }

    def squared_length(self, move: Floats) -> float:
        return dot(move * self.stiffness, move)

    def restart(self) -> None:
        self.current[:] = self.anchor[:] = self.latest


class Dual:
    """The multipliers' side: the `current` iterate, its `anchor`, the `latest` PDHG point, and the `move` to it.

    `sizes` are those that the multipliers are likely to have. The array `y` becomes `latest`, and is overwritten.
    The rows are cut into shards, by their number and not by the machine's cores, and each shard has its `forces` on
    the variables.
    """

    def __init__(self, form: StandardForm, sizes: Floats, y: Floats) -> None:
        self.form = form
        self.current = y.copy()
        self.anchor = y.copy()
        self.latest = y
        self.move = np.zeros(len(y))
        self._step_size = _step_sizes(form, sizes)
        self.forces = np.zeros((_shard_count(form), form.size))
        self.forces[0] = form.forces(y)
        # The table of blocks holds only addresses, so the arrays are kept alive here.
        self._blocks = [arrays_of(block) for block in form.blocks]
        first_block, blocks = self._in_shards()
        self.arguments: dict[str, Any] = {
            "y": self.current,
            "y_anchor": self.anchor,
            "y_latest": self.latest,
            "y_move": self.move,
            "constant": np.ascontiguousarray(form.constant),
            "weight": np.ascontiguousarray(form.weight),
            "kind": np.ascontiguousarray(form.kind),
            "step_size": self._step_size,
            "first_block": first_block,
            "blocks": blocks,
        }

    def changeable_constants(self) -> Floats:
        """A copy of the rows' constants that the steps use from now on. The caller may change it between them."""
        constant = self.form.constant.copy()
        self.arguments["constant"] = constant
        return constant

    def _in_shards(self) -> tuple[Ints, Ints]:
        """Cuts the blocks into shards of like work. Returns each shard's first block, and the table of blocks."""
        shards = len(self.forces)
        all_work = self.form.entries + _ROW_WORK * len(self.current)
        work_before_shard = np.arange(shards + 1) * all_work / shards
        table = []
        shard_of_block = []
        work_done = 0
        for arrays, (_, rows) in zip(self._blocks, self.form.spans, strict=True):
            work_before_row = work_done + arrays.starts + _ROW_WORK * np.arange(len(arrays.starts))
            work_done = int(work_before_row[-1])
            cuts = np.searchsorted(work_before_row[:-1], work_before_shard).tolist()
            for shard in range(shards):
                first, end = cuts[shard : shard + 2]
                if first == end:
                    continue
                fields = [0] * at.BLOCK_FIELDS
                fields[at.STARTS] = address(arrays.starts[first:])
                fields[at.INDICES] = address(arrays.indices)
                fields[at.DATA] = address(arrays.data)
                fields[at.SMALL] = arrays.data.dtype == np.int8
                fields[at.FIRST_ROW] = rows.start + first
                fields[at.ROWS] = end - first
                table.append(fields)
                shard_of_block.append(shard)
        first_block = np.searchsorted(shard_of_block, np.arange(shards + 1))
        return first_block, np.array(table, np.int64).reshape(-1, at.BLOCK_FIELDS)

    def squared_length(self, move: Floats) -> float:
        return dot(move / self._step_size, move)

    def lengths(self, primal_move: Floats) -> Lengths:
        """The squared length of the last move, and its product with the rows' change under the primal move."""

        def of_block(part: StandardForm, rows: slice) -> Lengths:
            move = self.move[rows]
            return Lengths(squared=dot(move / self._step_size[rows], move), product=dot(move, part.times(primal_move)))

        return Lengths.total(self.form.by_block(of_block))

    def restart(self) -> float:
        """Makes the latest point the anchor, and returns its squared distance from the old anchor."""
        # The old anchor's array takes the difference, to save one as long as the rows.
        travelled = self.squared_length(np.subtract(self.latest, self.anchor, out=self.anchor))
        self.current[:] = self.anchor[:] = self.latest
        self.forces[0] = self.form.forces(self.latest)
        self.forces[1:] = 0
        return travelled


def _step_sizes(form: StandardForm, sizes: Floats) -> np.ndarray:
    """Each row's step size: its multiplier's likely size over its norm, in single precision to save room."""
    step_size = np.empty(len(form.constant), np.float32)

    def fill(part: StandardForm, rows: slice) -> None:
        wanted = _SHARE_OF_LONGEST_STEP * sizes[rows] / np.maximum(part.norms, 1e-9)
        np.clip(wanted, 1e-37, 1e37, out=step_size[rows])

    form.by_block(fill)
    return step_size


def _shard_count(form: StandardForm) -> int:
    """Into how many shards the rows are cut, which is a power of two."""
    if form.entries < _PARALLEL_ENTRIES:
        return 1
    affordable = form.entries / max(_ENTRIES_FOR_A_VARIABLE * form.size, 1)
    return 2 ** int(np.log2(np.clip(affordable, 2, _MOST_SHARDS)))


class Stepper:
    """Runs the kernel on all cores, or on one where that has just proved faster, as on a busy machine.

    The threads are our own and last for one call, so they survive a fork and a second caller.
    """

    def __init__(self, journal: Journal, threads: int | None = None) -> None:
        self._iterate = kernels("steps", journal)["iterate"]
        self._threads = threads or thread_count()
        self._rounds = 0
        # The seconds that a unit of work last took, in parallel and not. These values make the first round parallel.
        self._seconds = {True: 0.0, False: math.inf}

    def run(self, primal: Primal, dual: Dual, start: int, steps: int, balance: float, is_anchored: bool) -> None:
        """Takes whole steps, numbered from `start`. A single step is too short to time."""

        def timed(first: int, count: int, parallel: bool) -> float:
            started = time.perf_counter()
            self._launch(primal, dual, primal.reflected, dual.forces, first, count, balance, is_anchored, parallel)
            return (time.perf_counter() - started) / count / (dual.form.entries + len(primal.current))

        parallel = self._seconds[True] <= self._seconds[False]
        if steps == 1:
            timed(start, steps, parallel)
            return
        self._rounds += 1
        # The slower way gets only a part of a round, which costs little if it is still the slower.
        tried = steps // 4 if self._rounds % _ROUNDS_BETWEEN_TRIALS == 2 else 0
        if tried:
            self._seconds[not parallel] = timed(start, tried, not parallel)
        self._seconds[parallel] = timed(start + tried, steps - tried, parallel)

    def move_variables(self, primal: Primal, forces: Sequence[Floats], number: int, balance: float) -> None:
        """Takes the first half of a step: the variables move under the sum of the `forces`."""
        self._launch(primal, None, primal.reflected, forces, start=number, steps=1, balance=balance)

    def move_rows(self, dual: Dual, reflected: Floats, number: int, balance: float) -> None:
        """Takes the second half of a step: the multipliers move by the variables' `reflected` values."""
        self._launch(None, dual, reflected, dual.forces, start=number, steps=1, balance=balance)

    def _launch(
        self,
        primal: Primal | None,
        dual: Dual | None,
        reflected: Floats,
        forces: Sequence[Floats] | Floats,
        start: int,
        steps: int,
        balance: float,
        is_anchored: bool = True,
        parallel: bool = True,
    ) -> None:
        """Runs the kernel for the sides that are given, and returns once all of its jobs are finished."""
        size = len(reflected)
        shards = len(forces)
        variable_jobs = math.ceil(size / _CHUNK_SIZE) if primal else 0
        row_jobs = shards if dual else 0
        arguments = {
            "counters": np.zeros(at.COUNTERS, np.int64),
            "start": start,
            "steps": steps,
            "balance": balance,
            "is_anchored": is_anchored,
            "size": size,
            "chunk_size": _CHUNK_SIZE,
            "variable_jobs": variable_jobs,
            "row_jobs": row_jobs,
            "shards": shards,
            "forces": np.array([address(force) for force in forces]),
            "x_reflected": reflected,
            **(primal.arguments if primal else _NO_VARIABLES),
            **(dual.arguments if dual else _NO_ROWS),
        }
        threads = min(self._threads, shards, variable_jobs + row_jobs) if parallel else 1
        for _ in range(threads - 1):
            threading.Thread(target=self._iterate, kwargs=arguments).start()
        self._iterate(**arguments)
