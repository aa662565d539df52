"""Tables in memory: pandas, Polars and Arrow through narwhals, or our own arrays."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from fairpsl_cli.core.arrays import Ints
from fairpsl_cli.core.errors import InputError, Location


def is_frame(value: Any) -> bool:
    if isinstance(value, str | os.PathLike | Mapping | list | tuple | int | float | None):
        return False
    import narwhals

    return isinstance(narwhals.from_native(value, pass_through=True), narwhals.DataFrame | narwhals.LazyFrame)


class Frame:
    """A user's frame. A named index counts as its first columns."""

    def __init__(self, native: Any, place: Location) -> None:
        import narwhals

        self._is_pandas = narwhals.dependencies.is_pandas_dataframe(native)
        if self._is_pandas:
            named = [name for name in native.index.names if name is not None and name not in native.columns]
            native = (native.reset_index(named) if named else native).reset_index(drop=True)
            self.names = [str(name) for name in native.columns]
            native = native.set_axis([f"c{index}" for index in range(len(self.names))], axis=1)
        self._frame = narwhals.from_native(native)
        if isinstance(self._frame, narwhals.LazyFrame):
            self._frame = self._frame.collect()
        if not self._is_pandas:
            self.names = list(self._frame.columns)
        if not self.names:
            raise InputError("this frame has no columns", place)

    def columns(self, indices: Sequence[int]) -> Any:
        """Some columns, as something that DuckDB can scan."""
        chosen = self._frame[:, list(indices)].to_native()
        if not self._is_pandas:
            return _ArrowStream(chosen)
        # DuckDB knows no intervals or periods, such as the age bands that `pandas.cut` makes.
        kinds = {
            name: str(getattr(getattr(kind, "categories", kind), "dtype", kind)) for name, kind in chosen.dtypes.items()
        }
        odd = [name for name, kind in kinds.items() if kind.startswith(("interval", "period", "Sparse", "complex"))]
        return chosen.assign(
            **{name: chosen[name].astype(object).astype(str).where(chosen[name].notna()) for name in odd}
        )

    def values(self, index: int, rows: Ints) -> Any:
        """A copy of some cells of a column, as a series of the user's library."""
        return self._frame[:, index][rows].to_native()


class OwnArrays(Frame):
    """Columns that we hold already, such as the atoms of an earlier result."""

    def __init__(self, arrays: Sequence[NDArray[Any]], names: Sequence[str] = ()) -> None:
        self._arrays, self.names = arrays, list(names) or [f"c{index}" for index in range(len(arrays))]

    def columns(self, indices: Sequence[int]) -> Any:
        return {f"c{index}": self._arrays[index] for index in indices}


class _ArrowStream:
    """Given a Polars frame itself, DuckDB would need pyarrow."""

    def __init__(self, table: Any) -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__
