"""What `discover` is asked to look for."""

from dataclasses import dataclass

from fairpsl_cli.core.errors import InputError


@dataclass(frozen=True)
class SearchOptions:
    decision: str | None
    population: str | None
    measure: str
    min_group_size: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    within: tuple[str, ...]
    hops: int
    alpha: float
    top: int
    threshold: float | str | None
    seed: int
    adverse: bool
    links: tuple[str, ...]

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise InputError(f"--alpha is {self.alpha:g}", remedy="give a probability between 0 and 1, such as 0.05")
