"""Reading delimited text with Arrow's CSV parser, whose options are all stated.

The parser returns text. A column's type is then the narrowest that holds all of its values, which
takes a pass over the file before the first batch.
"""

import gzip
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NoReturn, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from anymass.io.csv_layout import NULL_STRINGS, CsvLayout, find_layout, split_line
from anymass.io.reader import NON_NUMERIC_KEY, resize_batches
from anymass.io.urls import InputFile, split_query

_BLOCK_CHARACTERS = 2**22
_LAYOUT_LINE_COUNT = 100
_PROBED_VALUE_COUNT = 16
_COMPARED_LINE_COUNT = 100
_FLOAT64_DIGITS = 15
_NULLS = pa.array(NULL_STRINGS)
_TYPES_BY_KINDS = [
    (set(), pa.float64()),
    ({"boolean"}, pa.bool_()),
    ({"natural", "negative"}, pa.int64()),
    ({"natural", "unsigned"}, pa.uint64()),
    # No integer type holds these together, and float64 would round them.
    ({"natural", "negative", "unsigned", "oversized"}, pa.string()),
    ({"natural", "negative", "unsigned", "oversized", "float", "decimal point"}, pa.float64()),
    ({"natural", "negative", "unsigned", "oversized", "float", "decimal comma"}, pa.float64()),
]
"""A column has the first type whose set includes the kinds of all its blocks, or else is text."""


@dataclass(frozen=True)
class _CsvBlock:
    """Consecutive lines of a file, from the line `first_line_number` on."""

    text: str
    first_line_number: int

    def find_line_number(self, fragment: str, min_line_index: int = 0) -> int:
        """Return the number of the first line from `min_line_index` on that contains `fragment`."""
        lines = self.text.split("\n")
        indices = (i for i in range(min_line_index, len(lines)) if fragment in lines[i])
        return self.first_line_number + next(indices, min_line_index)


@dataclass
class _ColumnSurvey:
    """The kinds of values in one column, and the first value that is not a number."""

    kinds: set[str] = field(default_factory=set)
    non_numeric_reason: str = ""

    def make_field(self, name: str) -> pa.Field:
        for kinds, column_type in _TYPES_BY_KINDS:
            if self.kinds <= kinds:
                return pa.field(name, column_type)
        reason = self.non_numeric_reason or f"it mixes values of the kinds {sorted(self.kinds)}"
        return pa.field(name, pa.string(), metadata={NON_NUMERIC_KEY: reason})


class CsvReader:
    """The `Reader` of a delimited text file, which may be compressed with gzip."""

    def __init__(self, path: str) -> None:
        self._file = InputFile(path)
        self._surveys: dict[str, _ColumnSurvey] = {}

    def list_tables(self) -> dict[str, list[str]]:
        return {"": self._layout.names}

    def iterate_batches(
        self, table_name: str, columns: Sequence[str], batch_size: int
    ) -> Iterator[pa.Table]:
        self._survey_columns([name for name in columns if name not in self._surveys])
        schema = pa.schema(self._surveys[name].make_field(name) for name in columns)
        tables = (
            pa.table(list(map(self._convert_values, values, schema, strict=True)), schema=schema)
            for _, values in self._iterate_text_columns(columns)
        )
        yield from resize_batches(tables, schema, batch_size)

    @cached_property
    def _layout(self) -> CsvLayout:
        with self._open_text() as file:
            return find_layout(list(islice(file, _LAYOUT_LINE_COUNT)))

    @contextmanager
    def _open_text(self) -> Iterator[TextIO]:
        is_compressed = split_query(self._file.path)[0].lower().endswith(".gz")
        open_file = gzip.open if is_compressed else open
        # A byte that is not UTF-8 becomes a lone surrogate, so that its line can be reported.
        with open_file(
            self._file.get_local_path(), "rt", encoding="utf-8-sig", errors="surrogateescape"
        ) as file:
            yield file

    def _survey_columns(self, names: list[str]) -> None:
        """Find the kinds of values in the columns `names`, over the whole file."""
        surveys = {name: _ColumnSurvey() for name in names}
        for block, columns in self._iterate_text_columns(names) if names else ():
            for survey, values in zip(surveys.values(), columns, strict=True):
                if survey.non_numeric_reason or values.null_count == len(values):
                    continue
                survey.kinds.add(kind := _classify_values(values.drop_null(), self._layout))
                if kind == "text":
                    index = _find_non_numeric_index(values, self._layout)
                    value = values[index].as_py()
                    line_number = block.find_line_number(value, index)
                    survey.non_numeric_reason = f"line {line_number} has {value[:40]!r}"
        self._surveys |= surveys

    def _convert_values(self, values: pa.Array, column_field: pa.Field) -> pa.Array:
        if column_field.type == pa.float64() and self._layout.delimiter == ";":
            values = pc.replace_substring(values, ",", ".")
        return values.cast(column_field.type)

    def _iterate_text_columns(
        self, names: Sequence[str]
    ) -> Iterator[tuple[_CsvBlock, list[pa.Array]]]:
        """Yield each block, and its columns `names` as text, without the rows that are empty."""
        indices_by_name = {name: index for index, name in enumerate(self._layout.names)}
        for block in self._iterate_blocks():
            table = _parse_block(block, self._layout)
            has_value = pa.repeat(False, len(table))
            for column in table.itercolumns():
                has_value = pc.or_(has_value, _clean_values(column).is_valid())
                if not has_value.false_count:
                    break
            else:
                table = table.filter(has_value)
            yield block, [_clean_values(table.column(indices_by_name[name])) for name in names]

    def _iterate_blocks(self) -> Iterator[_CsvBlock]:
        """Yield the lines below the header, in blocks that do not end within quotes."""
        line_number = self._layout.header_line_number + 1
        with self._open_text() as file:
            for _ in range(self._layout.header_line_number):
                file.readline()
            while text := file.read(_BLOCK_CHARACTERS):
                lines = [text + file.readline()]
                quote_count = lines[0].count('"')
                while quote_count % 2 and (line := file.readline()):
                    lines.append(line)
                    quote_count += line.count('"')
                block = _CsvBlock("".join(lines), line_number)
                line_number += block.text.count("\n")
                yield block
                if not block.text.endswith("\n"):
                    _reject_cut_last_line(block.text, line_number, self._layout.delimiter)


def _parse_block(block: _CsvBlock, layout: CsvLayout) -> pa.Table:
    """Return all columns of `block` as text. Raise ValueError for the first malformed line."""
    text, names = block.text, [str(index) for index in range(len(layout.names))]
    if layout.delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        block = _CsvBlock(text, block.first_line_number)
    try:
        content = text.encode()
    except UnicodeEncodeError as error:
        line_number = block.first_line_number + text.count("\n", 0, error.start)
        raise ValueError(f"line {line_number} is not UTF-8. Save the file as UTF-8.") from None
    invalid_rows: list[pyarrow.csv.InvalidRow] = []

    def record_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t{layout.delimiter}") and not invalid_rows:
            invalid_rows.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(content + b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 2),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char='"',
            escape_char=False,
            newlines_in_values=True,
            invalid_row_handler=record_invalid_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if invalid_rows:
        _reject_invalid_row(invalid_rows[0], block, layout)
    if '"' in text:
        _reject_quoted_rows(table, block, layout)
    return table


def _reject_invalid_row(
    row: pyarrow.csv.InvalidRow, block: _CsvBlock, layout: CsvLayout
) -> NoReturn:
    line = row.text.partition("\n")[0]
    lines = block.text.split("\n")
    line_number = block.first_line_number + (lines.index(line) if line in lines else 0)
    if "\n" in row.text:
        hint = "A quotation mark on it is not closed."
    elif line.lstrip().startswith("#"):
        hint = "Comments are allowed only above the header."
    else:
        hint = f"All rows need the same number of fields: {line[:40]!r}"
    raise ValueError(
        f"line {line_number} has {row.actual_columns} fields, but the header on line "
        f"{layout.header_line_number} has {row.expected_columns}. {hint}"
    )


def _reject_quoted_rows(table: pa.Table, block: _CsvBlock, layout: CsvLayout) -> None:
    """Raise ValueError if a quoted value holds whole rows, as between two stray quotation marks."""
    for column in table.itercolumns():
        for value in column.filter(pc.match_substring(column, "\n")).to_pylist():
            is_unclosed = block.text.endswith(value[:-1].replace('"', '""'))
            if is_unclosed or value.count(layout.delimiter) >= len(layout.names) - 1:
                offset = max(block.text.find('"' + value.replace('"', '""')[:-1][:20]), 0)
                line_number = block.first_line_number + block.text.count("\n", 0, offset)
                raise ValueError(
                    f"a quotation mark on line {line_number} is not closed on that line, so it "
                    "would hide the rows that follow."
                )


def _reject_cut_last_line(text: str, line_number: int, delimiter: str) -> None:
    """Raise ValueError if the last line of `text`, which has no line break, may be incomplete.

    Many programs omit the final line break. A cut before the last field changes the field count,
    so the line is accepted unless its last field is a shortened form of one above it.
    """
    *lines, last_line = text.rsplit("\n", _COMPARED_LINE_COUNT)[-_COMPARED_LINE_COUNT:]
    if not last_line.strip(f" \t{delimiter}") or last_line.endswith('"'):
        return

    def get_last_field_form(line: str) -> str:
        """Return the last field with zeros for digits, and without a float's integer part."""
        form = re.sub(r"\d", "0", (split_line(line, delimiter) or [""])[-1]).lstrip("+-")
        # Floats in full precision vary in length, and their last digits do not affect the value.
        return re.sub(rf"0{{{_FLOAT64_DIGITS},}}", "0" * _FLOAT64_DIGITS, form)

    def is_shortened(form: str, other: str) -> bool:
        if re.fullmatch(r"0*", form) and re.match(r"0+[.,]", other):
            return True
        form, other = (re.sub(r"^0+(?=[.,])", "", text) for text in (form, other))
        return other != form and other.startswith(form)

    form = get_last_field_form(last_line)
    other_forms = {get_last_field_form(line) for line in lines if line.strip()}
    if not other_forms or any(is_shortened(form, other) for other in other_forms):
        raise ValueError(
            f"line {line_number} has no line break and may be cut short: it ends in "
            f"{last_line[-20:]!r}. If the file is complete, add a line break at its end."
        )


def _clean_values(column: pa.ChunkedArray) -> pa.Array:
    """Remove the spaces around each value of `column`, and replace `NULL_STRINGS` by nulls."""
    raw_values = column.combine_chunks()
    values = pc.utf8_trim_whitespace(raw_values)
    # The parser does not remove quotation marks that follow a space.
    if pc.starts_with(values, '"').true_count:
        unquoted = pc.replace_substring_regex(raw_values, r'^\s+"(.*)"\s*$', r"\1")
        values = pc.utf8_trim_whitespace(unquoted)
    is_null = pc.is_in(values, _NULLS)
    return pc.if_else(is_null, None, values) if is_null.true_count else values


def _try_cast(values: pa.Array, column_type: pa.DataType) -> pa.Array | None:
    """Return `values` as `column_type`, or None if any of them does not have that type."""
    try:
        # Arrow continues after a value that fails, which is slow, so a few are tried first.
        values[:_PROBED_VALUE_COUNT].cast(column_type)
        return values.cast(column_type)
    except pa.ArrowInvalid:
        return None


def _classify_values(values: pa.Array, layout: CsvLayout) -> str:
    """Return the narrowest kind in `_TYPES_BY_KINDS` that all `values` have, or "text"."""
    if (integers := _try_cast(values, pa.uint64())) is not None:
        return "natural" if pc.max(integers).as_py() < 2**63 else "unsigned"
    if _try_cast(values, pa.int64()) is not None:
        return "negative"
    if (numbers := _try_cast(values, pa.float64())) is not None:
        is_large = (pc.max(pc.abs(numbers)).as_py() or 0) >= 2**53
        if is_large and not pc.match_substring_regex(values, r"^[-+]?\d+$").false_count:
            return "oversized"
        if not pc.match_substring(values, ".").true_count:
            return "float"
        return "text" if layout.has_decimal_commas else "decimal point"
    if _try_cast(values, pa.bool_()) is not None:
        return "boolean"
    if layout.delimiter != ";" or _try_cast(_swap_decimal_comma(values), pa.float64()) is None:
        return "text"
    return "decimal comma"


def _swap_decimal_comma(values: pa.Array) -> pa.Array:
    """Replace commas by points. A point, which would separate thousands, is made invalid."""
    return pc.replace_substring(pc.replace_substring(values, ".", "_"), ",", ".")


def _find_non_numeric_index(values: pa.Array, layout: CsvLayout) -> int:
    """Return the index of the first of `values` that is not a number, by bisection."""
    if layout.has_decimal_commas:
        values = _swap_decimal_comma(values)
    start, stop = 0, len(values)
    while stop - start > 1:
        middle = (start + stop) // 2
        is_numeric = _try_cast(values[start:middle], pa.float64()) is not None
        start, stop = (middle, stop) if is_numeric else (start, middle)
    return start
