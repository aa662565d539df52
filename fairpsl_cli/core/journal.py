"""What a run notes as it goes: warnings, timings, inputs read, progress and the time left."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from fairpsl_cli.core.errors import Diagnostic, LimitError, Location
from fairpsl_cli.core.memory import return_free_memory
from fairpsl_cli.core.threads import Job, Made, in_order


@dataclass
class Journal:
    """Passed down the pipeline, so that no stage prints or keeps global state."""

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
        for each in warnings:
            self.warn(each.message, each.location, each.remedy)

    def note(self, message: str, location: Location | None = None, remedy: str = "") -> None:
        self.on_message("note", Diagnostic(message, location, remedy))

    def muted(self) -> "Journal":
        """For work that the user need not hear of. It keeps the time limit, and the record of what was read."""
        return replace(self, on_progress=lambda text: None, on_message=lambda *_: None, warnings=[])

    def side_by_side(self, work: Callable[[Job, "Journal"], Made], jobs: Sequence[Job]) -> Iterator[Made]:
        """Does the jobs on all cores, and notes what each had to say as if they had run in turn."""

        def aside(job: Job) -> tuple[Made, list[tuple[str, Diagnostic]], dict[str, str]]:
            said: list[tuple[str, Diagnostic]] = []
            own = replace(self.muted(), on_message=lambda *message: said.append(message), hashes={})
            return work(job, own), said, own.hashes

        for made, said, hashes in in_order(aside, jobs):
            self.hashes.update(hashes)
            for severity, each in said:
                (self.warn if severity == "warning" else self.note)(each.message, each.location, each.remedy)
            yield made

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.on_progress(name)
        started, self._stage = time.monotonic(), name
        yield
        if time.monotonic() - started > 1:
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

    def out_of_time(self) -> LimitError:
        return LimitError(
            f"stopped at the time limit of {self.time_limit:g} s, in the stage `{self._stage}`",
            remedy="raise --time-limit" + ", or accept a larger gap with --tolerance" * (self._stage == "solve"),
        )
