"""From a file's bytes to sheets of text. No type is guessed here: guessing turns id 007 into 7 and sex F into false."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from cohortwatch.errors import CohortwatchError, DataError, listing
from cohortwatch.importing.limits import check_shape, check_size
from cohortwatch.importing.package_dates import date_writer
from cohortwatch.importing.sheets import HEADER_WITHIN, Sheet, from_columns, from_rows, header_row, key_of

WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
STATISTICAL = {
    "sav": "read_sav",
    "zsav": "read_sav",
    "dta": "read_dta",
    "sas7bdat": "read_sas7bdat",
    "xpt": "read_xport",
}
EXTENSIONS = ("csv", "tsv", "txt", *WORKBOOKS, "parquet", *STATISTICAL)
_SEPARATORS = ",;\t|"
# These do not say how their text is encoded.
_UNDECLARED = ("xpt", "dta")
_POINT_AND_THREE = re.compile(r"\d\.\d{3}(?!\d)")


def extension(name: str) -> str:
    return Path(name).suffix.lower().removeprefix(".")


def read_bytes(path: Path) -> bytes:
    try:
        check_size("bytes", path.stat().st_size, path.name)
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}. Check the name and the folder.") from None


def open_sheet(file: str, ids: Sequence[str], value_labels: bool = False, encoding: str | None = None) -> Sheet:
    """The table in a file. `book.xlsx#PSA` names a worksheet, which is needed if it is hidden or has a rival."""
    stem, _, tab = file.rpartition("#")
    path, tab = (Path(stem), tab) if extension(stem) in WORKBOOKS else (Path(file), "")
    sheets = read_sheets(path.name, read_bytes(path), ids, value_labels, encoding, tab)
    fitting = sheets if len(sheets) == 1 else [sheet for sheet in sheets if any(map(sheet.find, ids))]
    fitting = [sheet for sheet in fitting if not sheet.hidden] or fitting
    if len(fitting) != 1:
        raise DataError(
            f"{path.name} has {len(fitting)} worksheets with the column '{ids[0]}'. "
            f"Name one of {listing(sheet.name for sheet in fitting or sheets)}."
        )
    return fitting[0]


def read_sheets(
    name: str,
    data: bytes,
    ids: Sequence[str] = (),
    value_labels: bool = False,
    encoding: str | None = None,
    tab: str = "",
) -> list[Sheet]:
    """Every table in a file. `ids` are names that its id column may have, which help to find the header."""
    check_size("bytes", len(data), name)
    kind = extension(name)
    try:
        if kind in WORKBOOKS:
            sheets = _workbook(name, data, ids, tab)
        elif kind in STATISTICAL:
            sheets = [_statistical(name, data, value_labels, encoding)]
        else:
            sheets = [_parquet(name, data) if kind == "parquet" else _delimited(name, data, ids, encoding)]
    except CohortwatchError:
        raise
    except Exception as error:
        # Each library has errors of its own for a damaged file.
        raise DataError(
            f"{name} cannot be read as a .{kind} file ({error}). It may be damaged or have a password; export it again."
        ) from None
    if not (found := [sheet for sheet in sheets if sheet is not None]):
        raise DataError(f"{name} is empty. Export it again, with a row of column names.")
    return found


def _decoded(name: str, data: bytes, encoding: str | None) -> charset_normalizer.CharsetMatch:
    """`encoding` is the code page of whatever is not Unicode."""
    # A table is no prose: judged by how natural it looks, UTF-8 with a lone ≤ or µ passes for Windows text.
    # The smallest sample leaves the choice to whether the whole file decodes.
    allowed = ["utf_8", encoding or "cp1252", "utf_16"]
    decoded = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, cp_isolation=allowed, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise DataError(
            f"{name} is not text in UTF-8, UTF-16 or {encoding or 'Western Windows'} encoding. Save it as CSV UTF-8 "
            'or as .xlsx, or name its code page: on the Import page, or with encoding = "cp1250", for example.'
        )
    return decoded


def _delimited(name: str, data: bytes, ids: Sequence[str], encoding: str | None) -> Sheet | None:
    text = str(_decoded(name, data, encoding))

    def header_width(separator: str) -> tuple[bool, int, int]:
        top = list(islice(csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=separator), HEADER_WITHIN))
        if not any(cell.strip() for row in top for cell in row):
            return False, 0, 0
        at = header_row(top, ids)
        header = top[at]
        agreeing = sum(len(row) == len(header) for row in top[at:]) if len(header) > 1 else 0
        return bool(set(map(key_of, ids)) & set(map(key_of, header))), agreeing, len(header)

    separator = max(_SEPARATORS, key=header_width)
    return from_rows(name, _records(name, text, separator), ids, separator)


def _records(name: str, text: str, separator: str) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = number = width = 0
    try:
        for number, row in enumerate(reader, 1):
            # A quote that is never closed swallows the rows after it, which then lie whole inside one cell.
            if reader.line_num > line + 1 and any(_holds_a_row(cell, separator, width) for cell in row):
                number -= 1
                raise csv.Error
            line, width = reader.line_num, len(row) or width
            yield row
    except csv.Error:
        raise DataError(
            f'{name}, row {number + 1}: a cell opens a quote (") and does not close it, '
            f"or has over {csv.field_size_limit():,} characters. Correct it."
        ) from None


def _holds_a_row(cell: str, separator: str, width: int) -> bool:
    return width > 1 and any(line.count(separator) >= width - 1 for line in cell.splitlines()[1:])


def _workbook(name: str, data: bytes, ids: Sequence[str], tab: str) -> list[Sheet | None]:
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

    if zipfile.is_zipfile(io.BytesIO(data)):
        _check_unpacked(name, data)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    tabs = [one for one in book.sheets_metadata if not tab or key_of(one.name) == key_of(tab)]
    if not tabs:
        raise DataError(f"{name} has no worksheet '{tab}'. Name one of {listing(book.sheet_names)}.")
    sheets: list[Sheet | None] = []
    for one in (one for one in tabs if one.typ == SheetTypeEnum.WorkSheet):
        worksheet = book.get_sheet_by_name(one.name, load_merged_cells=False)
        rows = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
        typed = [at for at in range(len(rows[0]) if rows else 0) if not _has_dotted_text(row[at] for row in rows)]
        texts = ([cell.value if isinstance(cell, CellError) else _text(cell) for cell in row] for row in rows)
        if (sheet := from_rows(f"{name}#{one.name}", texts, ids, typed=typed)) is not None:
            sheets.append(replace(sheet, hidden=one.visible != SheetVisibleEnum.Visible))
    return sheets


def _has_dotted_text(cells: Iterable[object]) -> bool:
    return any(isinstance(cell, str) and "." in cell and _POINT_AND_THREE.search(cell) for cell in cells)


def _check_unpacked(name: str, data: bytes) -> None:
    """A worksheet is read as one rectangle, so a single far-off cell would take all the memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size("bytes once unpacked", sum(part.file_size for part in archive.infolist()), name)
        for part in archive.namelist():
            with archive.open(part) as stream:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', stream.read(4096))
            if corner:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                check_size("cells", int(corner[2]) * width, name)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0")
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    if isinstance(cell, timedelta):
        return f"{cell / timedelta(days=1)} days"
    return "" if cell is None else str(cell)


def _parquet(name: str, data: bytes) -> Sheet:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(io.BytesIO(data))
    check_shape(file.metadata.num_rows, file.metadata.num_columns, name)
    table = file.read()
    flat = [at for at, field in enumerate(table.schema) if not pa.types.is_nested(field.type)]
    header = ["" if one.startswith("__index_level_") else one for one in table.select(flat).column_names]
    return from_columns(name, header, table.select(flat).columns)


def _statistical(name: str, data: bytes, value_labels: bool, encoding: str | None) -> Sheet:
    """Values that the file declares missing are blank."""
    import pyreadstat

    kind = extension(name)
    # Latin-1 hands the bytes over unchanged, to be decoded as those of a text file are.
    options = {"encoding": "iso-8859-1"} if kind in _UNDECLARED else {}
    read = getattr(pyreadstat, STATISTICAL[kind])
    described = read(io.BytesIO(data), metadataonly=True, **options)[1]
    check_shape(described.number_rows or 0, described.number_columns, name)
    table, described = read(io.BytesIO(data), output_format="dict", disable_datetime_conversion=True, **options)
    columns, typed = [], []
    for at, (column, values) in enumerate(table.items()):
        labels = described.variable_value_labels.get(column, {}) if value_labels else {}
        write: Callable[[float], str] = _text
        if described.readstat_variable_types[column] != "string":
            typed.append(at)
            write = date_writer(kind, described.original_variable_types[column] or "") or _text
        texts = {value: labels.get(value) or write(value) for value in set(values) - {None} if value == value}
        columns.append([texts.get(value, "") for value in values])
    header = list(table)
    if options and (foreign := {text for texts in (header, *columns) for text in texts if not text.isascii()}):
        used = _decoded(name, " ".join(sorted(foreign)).encode("latin-1"), encoding).encoding
        spelt = {text: text.encode("latin-1").decode(used) for text in foreign}
        header, *columns = ([spelt.get(text, text) for text in texts] for texts in (header, *columns))
    return from_columns(name, header, [pa.chunked_array([one], pa.large_string()) for one in columns], typed=typed)
