"""What a run notes as it goes: warnings, timings, inputs read, progress and the time left."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from fairpsl_cli.core.errors import Diagnostic, LimitError, Location
from fairpsl_cli.core.memory import return_free_memory
from fairpsl_cli.core.threads import Job, Made, in_a_new_thread, in_order

# After a stage that took longer than this, freed memory goes back to the system.
_LONG_STAGE_SECONDS = 1
_BAR_WIDTH = 24


@dataclass
class Journal:
    """The record of a run. It is passed down the pipeline, so that no stage prints or keeps global state.

    `seconds` has the time of each stage, and `hashes` the SHA-256 of each input, by its path.
    """

    time_limit: float | None = None
    on_message: Callable[[str, Diagnostic], None] = lambda severity, diagnostic: None
    on_progress: Callable[[str], None] = lambda text: None
    warnings: list[Diagnostic] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    _stage: str = "load"
    _started: float = field(default_factory=time.monotonic)

    def warn(self, message: str, location: Location | None = None, remedy: str = "") -> None:
        warning = Diagnostic(message, location, remedy)
        if warning not in self.warnings:
            self.warnings.append(warning)
            self.on_message("warning", warning)

    def warn_all(self, warnings: Iterable[Diagnostic]) -> None:
        for warning in warnings:
            self.warn(warning.message, warning.location, warning.remedy)

    def note(self, message: str, location: Location | None = None, remedy: str = "") -> None:
        self.on_message("note", Diagnostic(message, location, remedy))

    def progress(self, text: str, done: int, total: int) -> None:
        """Shows a bar of how many of some steps are done."""
        filled = _BAR_WIDTH * done // total
        self.on_progress(f"{text} [{'#' * filled}{'.' * (_BAR_WIDTH - filled)}] {done} of {total}")

    def muted(self) -> "Journal":
        """A journal for work that the user need not hear of. It shares the time limit, the timings and the hashes."""
        return replace(self, on_progress=lambda text: None, on_message=lambda *_: None, warnings=[])

    def side_by_side(self, work: Callable[[Job, "Journal"], Made], jobs: Sequence[Job]) -> Iterator[Made]:
        """Does the jobs on all cores, and notes what each had to say as if they had run in turn."""

        def aside(job: Job) -> tuple[Made, list[tuple[str, Diagnostic]], dict[str, str]]:
            said: list[tuple[str, Diagnostic]] = []
            journal = replace(
                self.muted(), on_message=lambda severity, diagnostic: said.append((severity, diagnostic)), hashes={}
            )
            made = work(job, journal)
            return made, said, journal.hashes

        for made, said, hashes in in_order(aside, jobs):
            self.hashes.update(hashes)
            for severity, diagnostic in said:
                say = self.warn if severity == "warning" else self.note
                say(diagnostic.message, diagnostic.location, diagnostic.remedy)
            yield made

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Announces a stage, and adds the time of the `with` block to its `seconds`."""
        self.on_progress(name)
        started = time.monotonic()
        self._stage = name
        yield
        if time.monotonic() - started > _LONG_STAGE_SECONDS:
            return_free_memory()
        self.seconds[name] = round(self.seconds.get(name, 0.0) + time.monotonic() - started, 3)

    @property
    def seconds_to_limit(self) -> float:
        return (self.time_limit or math.inf) - (time.monotonic() - self._started)

    def time_left(self) -> float:
        """Seconds until the time limit. Raises once it has passed."""
        left = self.seconds_to_limit
        if left <= 0:
            raise self.out_of_time()
        return left

    def in_time(self, solve: Callable[[], Made]) -> Made:
        """Runs another library's solver, and raises at the time limit. A solver looks at its own only now and then."""
        try:
            return in_a_new_thread(solve, self.time_left())
        except TimeoutError:
            raise self.out_of_time() from None

    def out_of_time(self) -> LimitError:
        message = f"stopped at the time limit of {self.time_limit:g} s, in the stage `{self._stage}`"
        remedy = "raise --time-limit"
        if self._stage == "solve":
            remedy += ", or accept a larger gap with --tolerance"
        return LimitError(message, remedy=remedy)
