"""CSV and its relatives. The first lines decide the dialect, and Arrow parses the rest."""

import csv
import io
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from olo_jax.core import limits
from olo_jax.errors import InputError
from olo_jax.readers.cells import SPREADSHEET_ERRORS, as_frame, too_long_for_floats, typed
from olo_jax.readers.headers import Parts, Shape, column_names
from olo_jax.readers.reading import SEPARATORS, Reading
from olo_jax.readers.separators import NO_SEPARATOR, Row, find_separator, records, rows_of
from olo_jax.readers.sheet import Sheet, counted, numbered, sheet_of

_HEAD_LINES, _LEAST_HEAD_LINES, _HEAD_SYMBOLS, _TAIL_LINES = 200, 8, 2**16, 50
_ERRORS = "|".join(re.escape(error[1:]) for error in SPREADSHEET_ERRORS)
# A cell may start with # too, as a colour or the heading of row numbers does.
_COMMENT = re.compile(
    rf'"[^"]*+"|^[ \t]*+(#(?!(?i:{_ERRORS}))(?:[ \d#+.-].*+|[^,;|\t\n]*+$))', re.MULTILINE
)
_HINT = re.compile(r'"?sep=(.)"?[ \t]*$', re.MULTILINE)  # For Excel.
_PLAIN_NUMBER = re.compile(r"(-?[0-9.]+([eE][-+]?[0-9]+)?)?")


def read_delimited(text: str, reading: Reading, form: str = "delimited text") -> Sheet:
    try:
        return _read(text, reading, form)
    except csv.Error as error:
        raise InputError(f"{error}. Check the quotes there, and `separator`.") from None


def _read(text: str, reading: Reading, form: str) -> Sheet:
    text, comments = _without_comments(_blanked(text, reading.skip_lines))
    separator = reading.separator
    if hint := _HINT.match(text):
        text, separator = _blanked(text, 1), separator or hint[1].replace('"', "")
    head = _head(text)
    separator = separator or find_separator(head, reading.decimal)
    if not (rows := rows_of(head, separator)):
        raise InputError("it has no rows.")
    shape = Shape(rows)
    limits.COLUMNS.check(shape.width)
    parts = shape.split(rows, separator, reading.header)
    if not parts.data:
        raise InputError("it has no rows.")
    if not parts.header and reading.header is None:
        parts = _with_commented_header(parts, comments, separator, shape)

    first = parts.data[0].line
    body, below = _without_footer(text[_start_of(text, first - 1) :], separator, shape)
    limits.CELLS.check((body.count("\n") + 1) * shape.width)
    # 1.234 may be a thousand and more, but hardly unless the file has a European look.
    european = separator == ";" or reading.decimal == ","
    plain = _plain_columns([] if european else parts.data, shape)
    table, lines = _without_blank_rows(_parse(body, first, separator, shape, plain), first)

    names, aliases = numbered(shape.width), dict[str, str]()
    if parts.header:
        names, aliases = column_names(parts.header, shape.width)
    headed = {column for row in parts.header for column in row.filled}
    columns = {
        name: column
        for place, (name, column) in enumerate(zip(names, table.columns, strict=True))
        if place in headed or column.null_count < len(column)
    }
    columns, about_numbers = typed(columns, reading.decimal, trust_points=not european)
    remarks = _remarks(parts, reading, separator, comments, lines)
    return sheet_of(
        as_frame(columns),
        form,
        *remarks,
        *below,
        *about_numbers,
        named=bool(parts.header),
        aliases=aliases,
        lines=lines,
    )


def _start_of(text: str, lines: int) -> int:
    """Where the text goes on after so many lines."""
    place = 0
    for _ in range(lines):
        if not (place := text.find("\n", place) + 1):
            return len(text)
    return place


def _blanked(text: str, lines: int) -> str:
    """Lines are emptied and never removed, so that messages give their true numbers."""
    start = _start_of(text, lines)
    return "\n" * text.count("\n", 0, start) + text[start:]


def _without_comments(text: str) -> tuple[str, dict[int, str]]:
    """The text, and the comment of each line that had one."""
    comments: dict[int, str] = {}
    place, line = 0, 1

    def blank(match: re.Match[str]) -> str:
        nonlocal place, line
        if match[1] is None:
            return match[0]
        place, line = match.start(), line + text.count("\n", place, match.start())
        comments[line] = match[1]
        return ""

    if "#" not in text:
        return text, comments
    end = _start_of(text[(last := text.rindex("#")) :], 1) + last
    return _COMMENT.sub(blank, text[:end]) + text[end:], comments


def _head(text: str) -> str:
    end = 0
    for count, line in enumerate(re.finditer(r"\S.*", text), 1):
        limits.LINE_BYTES.check(line.end() - line.start())
        end = line.end()
        if count >= (_LEAST_HEAD_LINES if end > _HEAD_SYMBOLS else _HEAD_LINES):
            break
    limits.CELLS.check(text.count("\n", 0, end))
    return text[:end]


def _with_commented_header(
    parts: Parts, comments: dict[int, str], separator: str, shape: Shape
) -> Parts:
    """NumPy writes a header as a comment."""
    line = parts.data[0].line - 1
    for row in rows_of(comments.get(line, "").lstrip("#"), separator):
        if shape.width == len(row.cells) == row.kinds.count("word"):
            del comments[line]
            return parts._replace(header=[row._replace(line=line)])
    return parts


def _without_footer(body: str, separator: str, shape: Shape) -> tuple[str, list[str]]:
    end, notes, remarks = len(body), 0, []
    for _ in range(_TAIL_LINES):
        start = body.rfind("\n", 0, end) + 1
        if not start or end - start > limits.LINE_BYTES.most or body.count('"', start, end) % 2:
            break
        for row in rows_of(body[start:end], separator):
            if shape.is_note(row):
                notes += 1
            elif (word := shape.total_in(row)) and body.find(word, 0, start) < 0:
                remarks.append(f"the last row is called {word!r}, and is skipped")
            else:
                break
        else:
            end = start - 1
            continue
        break
    return body[:end], remarks + [f"skipped {counted(notes, 'line')} below the table"] * bool(notes)


def _plain_columns(data: list[Row], shape: Shape) -> list[bool]:
    """The columns that start with numbers as programs write them."""
    rows = [row.cells for row in data if len(row.cells) == shape.width]
    if not rows or any("," in cell for cells in rows for cell in cells):
        return [False] * shape.width
    return [all(map(_PLAIN_NUMBER.fullmatch, cells)) for cells in zip(*rows, strict=True)]


def _parse(body: str, first: int, separator: str, shape: Shape, plain: list[bool]) -> Any:
    """A row for each line. Each attempt is slower than the last, and takes more."""
    as_text = [False] * shape.width
    padded_quotes = '"' in body and separator != " " and f'{separator} "' in body
    if len(separator) == 1 and separator.isascii() and not padded_quotes:
        content, lines = (body + "\n").encode(errors="replace"), body.count("\n") + 1
        for numeric in [plain, as_text] if any(plain) else [as_text]:
            try:
                table = _arrow(content, separator, numeric)
            except pa.ArrowInvalid:
                continue
            numbers = (column for column, flag in zip(table.columns, numeric, strict=True) if flag)
            whole = len(table) == lines and body.count('"', body.rfind("\n") + 1) % 2 == 0
            if whole and not any(map(too_long_for_floats, numbers)):
                return table
    try:
        return _arrow(_rewritten(body, first, separator, shape), ",", as_text)
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot be parsed: {str(error)[:200]}.") from None


def _arrow(content: bytes, separator: str, numeric: list[bool]) -> Any:
    names = numbered(len(numeric))
    types = [pa.float64() if flag else pa.large_string() for flag in numeric]
    return pyarrow.csv.read_csv(
        pa.BufferReader(content),
        # Arrow makes an array for each column of each block, so wide tables need long blocks.
        pyarrow.csv.ReadOptions(
            column_names=names, block_size=min(max(2**22, 2**13 * len(names)), 2**28)
        ),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=[""]
        ),
    )


def _rewritten(body: str, first: int, separator: str, shape: Shape) -> bytes:
    """As strict CSV, with each row on the line where it started."""
    out = io.TextIOWrapper(content := io.BytesIO(), "utf-8", errors="replace", newline="")
    writer, written = csv.writer(out, lineterminator="\n"), first
    for line, cells in records("\n" * (first - 1) + body, separator, strict=True):
        if any(cells):
            if not shape.fits(cells):
                raise shape.misfit(line, cells)
            out.write("\n" * (line - written))
            cells += [""] * (shape.width - len(cells))
            writer.writerow(cell.replace("\n", " ") for cell in cells[: shape.width])
            written = line + 1
    out.flush()
    return content.getvalue()


def _without_blank_rows(table: Any, first: int) -> tuple[Any, np.ndarray]:
    """With text trimmed, and null if nothing is left. Also each row's line."""

    def trimmed(column: Any) -> Any:
        if column.type != pa.large_string():
            return column
        column = pc.utf8_trim_whitespace(column)
        return pc.if_else(pc.equal(column, ""), pa.scalar(None, column.type), column)

    table = pa.table(list(map(trimmed, table.columns)), table.column_names)
    filled = np.ones(len(table), bool)
    if all(column.null_count for column in table.columns):
        filled = np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
        table = table.filter(filled)
    return table, first + np.flatnonzero(filled)


def _remarks(
    parts: Parts, reading: Reading, separator: str, comments: dict[int, str], lines: np.ndarray
) -> list[str]:
    remarks = []
    if reading.separator is None and separator not in (",", NO_SEPARATOR):
        words = {symbol: f"{word}s" for word, symbol in SEPARATORS.items()}
        remarks.append(f"columns are separated by {words.get(separator, repr(separator))}")
    if parts.titles:
        first = next(filter(None, parts.titles[0].cells))[:40]
        remarks.append(
            f"skipped {counted(len(parts.titles), 'line')} above the table, from {first!r}"
        )
    if comments:
        remarks.append(f"skipped {counted(len(comments), 'comment line')}")
    if reading.header is None and not parts.header:
        remarks.append("no header: the columns are named 1, 2, ...")
    elif reading.header is None and (len(parts.header) > 1 or "number" in parts.header[0].kinds):
        span = " to ".join(dict.fromkeys(str(parts.header[end].line) for end in (0, -1)))
        remarks.append(f"the header is taken from line {span}")
    if len(lines):
        inside = sum(lines[0] < line < lines[-1] for line in comments)
        if blank := lines[-1] - lines[0] + 1 - len(lines) - inside:
            remarks.append(f"skipped {counted(blank, 'empty line')} inside the table")
    return remarks
