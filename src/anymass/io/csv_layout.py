"""Finding the delimiter and the header of a delimited text file, from its first lines."""

import csv
import re
from dataclasses import dataclass

NULL_STRINGS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"]

_DELIMITERS = "\t;|,"
"""In order of priority. A line with semicolons may also have decimal commas."""
_NUMBER_REGEX = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_COMMENT_REGEX = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")
"""The exceptions are a spreadsheet's error values, such as #DIV/0!, which start a row."""


@dataclass(frozen=True)
class CsvLayout:
    """`delimiter` is " " for any run of whitespace. Line numbers start at 1.

    If the first rows have decimal commas, a point in a number would separate thousands.
    """

    delimiter: str
    names: list[str]
    header_line_number: int
    has_decimal_commas: bool


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the fields of `line`, without the spaces around them."""
    text = " ".join(line.split()) if delimiter == " " else line
    fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def find_layout(lines: list[str]) -> CsvLayout:
    """Return the layout of the file that starts with `lines`.

    The header precedes the first row that has a number, so no row of values is ever skipped.
    """
    if lines and "\0" in lines[0]:
        raise ValueError("line 1 has NUL bytes, so it is UTF-16 or binary. Save the file as UTF-8.")
    content = {number: line for number, line in enumerate(lines, 1) if line.strip(" \t\n,;|")}
    comments = {number for number, line in content.items() if _COMMENT_REGEX.match(line)}
    if not content:
        raise ValueError("it is empty.")
    delimiter = _find_delimiter(
        [line for number, line in content.items() if number not in comments]
        or [content[max(comments)].lstrip("# ")]
    )
    rows = {number: split_line(line, delimiter) for number, line in content.items()}
    rows = {number: row for number, row in rows.items() if number not in comments}
    line_number = _find_header_line(rows, comments)
    if line_number in comments:
        # numpy.savetxt writes the header as a comment, and does not apply the delimiter to it.
        text = content[line_number].lstrip("# ")
        names = split_line(text, delimiter if delimiter in text else " ")
    else:
        names = rows[line_number]
    if not lines[line_number - 1].endswith("\n"):
        raise ValueError(f"it ends within its header, on line {line_number}.")
    if _count_numbers(names) == len(names) and names != list(map(str, range(len(names)))):
        raise ValueError(f"line {line_number} has only numbers, and no header precedes it.")
    if re.search("[\udc80-\udcff]", "".join(names)):
        raise ValueError(f"line {line_number} is not UTF-8. Save the file as UTF-8.")
    data_rows = [row for number, row in rows.items() if number > line_number]
    # A delimiter may follow the last value of each row but not the last name, or the reverse.
    if data_rows and all(row[len(names) :] == [""] for row in data_rows):
        names = [*names, ""]
    elif data_rows and not names[-1] and len(data_rows[0]) == len(names) - 1:
        names = names[:-1]
    digit_count = len(str(len(names) - 1))
    names = [name or f"column{index:0{digit_count}}" for index, name in enumerate(names)]
    has_decimal_commas = delimiter == ";" and any(
        "," in field and _NUMBER_REGEX.fullmatch(field) for row in data_rows for field in row
    )
    return CsvLayout(delimiter, names, line_number, has_decimal_commas)


def _count_numbers(fields: list[str]) -> int:
    return sum(bool(_NUMBER_REGEX.fullmatch(field)) for field in fields)


def _find_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits `lines` into the most numbers."""

    def rank_delimiter(delimiter: str) -> tuple[float, bool]:
        rows = [row for line in lines if len(row := split_line(line, delimiter)) > 1]
        # Whitespace also splits titles, and the lines of a file with a space after each delimiter.
        weight = 0.75 if delimiter == " " else 1
        return weight * sum(map(_count_numbers, rows)), delimiter in lines[-1]

    delimiter = max(f"{_DELIMITERS} ", key=rank_delimiter)
    return delimiter if any(rank_delimiter(delimiter)) else " "


def _find_header_line(rows: dict[int, list[str]], comments: set[int]) -> int:
    """Return the number of the header's line. `rows` has the fields of each non-comment line."""
    # The latest consecutive rows that have equal lengths and are not data.
    candidates: list[int] = []
    for number, row in rows.items():
        number_count, value_count = _count_numbers(row), _count_distinct_values(row)
        has_same_length = bool(candidates) and _have_equal_lengths(rows[candidates[-1]], row)
        follows_names = has_same_length and _count_distinct_values(rows[candidates[-1]]) > 1
        if (number_count and follows_names) or number_count > sum(map(bool, row)) / 2:
            preceding_comments = [line for line in comments if line < number]
            if preceding_comments and not follows_names:
                return max(preceding_comments + candidates)
            candidates = candidates or [number]
            break
        if number_count and not candidates and number - 1 in comments and len(row) > 1:
            next_rows = [rows[line] for line in rows if line > number]
            if not next_rows or _count_numbers(next_rows[0]) <= number_count:
                return number - 1
        if value_count:
            candidates = [*candidates, number] if has_same_length else [number]
    if not candidates:
        return max(comments, default=1)
    # A title, a row of group names or a row of units has fewer distinct values than the header.
    return max(candidates, key=lambda number: _count_distinct_values(rows[number]))


def _have_equal_lengths(first: list[str], second: list[str]) -> bool:
    """Compare the field counts of two rows, of which one may end with an extra delimiter."""
    shorter, longer = sorted((first, second), key=len)
    return longer[len(shorter) :] in ([], [""])


def _count_distinct_values(row: list[str]) -> int:
    return len(set(row).difference(NULL_STRINGS))
