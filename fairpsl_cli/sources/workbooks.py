"""A sheet of a workbook as cells."""

import io
from pathlib import Path

from fairpsl_cli.core import limits
from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import InputError, Location, did_you_mean, missing_extra
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.sources.cells import Cells, without_blank_rows
from fairpsl_cli.sources.documents import Node
from fairpsl_cli.sources.files import read_bytes
from fairpsl_cli.sources.typed import python_cells


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def sheet_cells(
    database: Database, path: Path, sheet: Node | None, skip: int, cited_at: Location | None, journal: Journal
) -> tuple[Cells, list[int]]:
    """The cells, with the sheet's row numbers for lines, and the columns of whole numbers."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise missing_extra("excel", "reading a workbook", cited_at) from None
    content = read_bytes(path, journal, limits.TABLE_BYTES, cited_at)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            names = workbook.sheet_names
            if sheet is None:
                filled = [name for name in names if len(names) == 1 or workbook.get_sheet_by_name(name).height]
                if len(filled) != 1:
                    remedy = f"name one with --sheet, or in a manifest with `sheet`: {', '.join(filled or names)}"
                    raise InputError(f"{path} has {len(filled)} sheets with cells in them", cited_at, remedy)
            elif sheet.text() not in names:
                remedy = did_you_mean(sheet.text(), names, f"its sheets are: {', '.join(names)}")
                raise InputError(f"{path} has no sheet {sheet.text()!r}", sheet.location, remedy)
            rows = workbook.get_sheet_by_name(sheet.text() if sheet else filled[0]).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"this is not a readable workbook: {error}", Location(str(path))) from None
    cells, integers = python_cells(database, [rows[skip:]], str(path), journal, skip)
    return without_blank_rows(database, cells), integers
