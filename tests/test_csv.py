"""Delimited text: every row and value is read, or the error names the line and the cause."""

import gzip

import pandas as pd
import pyarrow.parquet as pq
import pytest
from reading import evaluate_in_file, read_columns

from anymass import InputError
from anymass.io import csv
from anymass.io.locations import locate_files
from anymass.io.source import EventTable
from anymass.io.writers import unify_schemas, write_batches


@pytest.fixture(params=[20, 2**22], ids=["many blocks", "one block"])
def write_text(request, tmp_path, monkeypatch):
    monkeypatch.setattr(csv, "_BLOCK_CHARACTERS", request.param)

    def write_file(content, name="events.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_file


@pytest.mark.parametrize(
    "notes",
    [["'t Hooft", "ok", "Z'"], ['"t Hooft', "ok", 'Z"'], ["a,b", "two\nlines", '5" disk']],
)
def test_quotation_marks_in_valid_csv_hide_no_rows(write_text, notes):
    columns = {"x": [1, 2, 3], "y": [4, 5, 6], "note": notes}
    assert read_columns(write_text(pd.DataFrame(columns).to_csv(index=False))) == columns


@pytest.mark.parametrize(
    "text",
    [
        "x, label\n1, s\n2, b\n",
        "x ,label \n 1 ,s \n 2 , b\n",
        'x, "label"\n1, "s"\n2, "b"\n',
        "x,label\r1,s\r2,b\r",
        "x,label\n1,s\n2,b",
        "x,label\n1,s,\n2,b,\n",
        "x,label,\n1,s\n2,b\n",
        "sep=;\nx;label\n1;s\n2;b\n",
        "Run 2018 events\nx\tlabel\n1\ts\n2\tb\n",
        "# x label\n1 s\n2 b\n",
        "#x,label\n1,s\n2,b\n",
        "# Cuts: pt > 30, eta < 2\n  x   label\n  1\ts\n  2   b\n",
        '"x" "label"\n1 "s"\n2 "b"\n',
    ],
)
def test_layouts_give_the_same_values(write_text, text):
    assert read_columns(write_text(text), ["x", "label"]) == {"x": [1, 2], "label": ["s", "b"]}


def test_row_is_skipped_only_if_all_of_its_columns_are_empty(write_text):
    assert read_columns(write_text("a,b\nNA,x\n,\n2,y\n"), ["a"]) == {"a": [None, 2]}


ROWS = "1.5,2\n" * 150


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4\n" + "a,b,c\n" + "1,2,3\n" * 150, "line 4 has 3 fields.* line 1 has 2"),
        (f"a,b\n{ROWS}a,b\n{ROWS}", "line 152 has 'a'"),
        (f"a,b\n{ROWS}\n\n3\n{ROWS}", "line 154 has 1 fields"),
        (f"a,b\n{ROWS}\n\noops,1\n", "line 154 has 'oops'"),
        (f"a,b\n{ROWS}# 150 events\n", "line 152 .* Comments are allowed only above"),
        ('a,b\n1,"t Hooft\n2,ok\n3,Z"\n', "quotation mark on line 2 is not closed"),
        ('a,b\n1,x\n2,"y\n3,z\n', "quotation mark on line 3 is not closed"),
        ("a b\n1 0.5 0.25\n2 0.5 0.75\n", "line 2 has 3 fields, but the header on line 1 has 2"),
        ("a,b\nGeV,rad\n1,2\n", "line 2 has 'GeV'"),
        ('a,b\n"1,234.5",2\n', "line 2 has '1,234.5'"),
        ("a;b\n1,5;2\n1.234;2\n", "line 3 has '1.234'"),
        ("a;b\n1.234;2,5\n", "line 2 has '1.234'"),
        ("1.5,2\n3.5,4\n", "line 1 has only numbers"),
        ("a,b\n1,0.125\n2,0.2", "line 3 has no line break and may be cut short"),
        ("a\tb\n1\t2\n".encode("utf-16"), "UTF-16"),
        ("a,b\n1,x\n2,é\n".encode("latin-1"), "line 3 is not UTF-8"),
        ("", "it is empty"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_malformed_text_is_rejected_with_line_and_cause(write_text, content, message):
    with pytest.raises(InputError, match=message):
        read_numbers(write_text(content), "a")


def read_numbers(path, name):
    table = EventTable(locate_files(path)[0], [name])
    return [table.cast_to_numbers(batch, [name]) for batch in table.iterate_batches([name])]


def test_text_in_an_expression_is_reported_with_its_line(write_text):
    with pytest.raises(InputError, match="line 152 has 'oops'"):
        evaluate_in_file("2 * a", write_text(f"a,b\n{ROWS}oops,1\n"))


@pytest.mark.parametrize("lost_byte_count", [1, 8, 1000, 1001, 1002, 1003])
def test_gzip_file_without_its_end_is_rejected(tmp_path, lost_byte_count):
    # The cut lies far beyond the bytes that are decompressed to find the header.
    text = "a,b\n" + "".join(f"{index},{index**2}\n" for index in range(100_000))
    content = gzip.compress(text.encode(), compresslevel=1)
    (path := tmp_path / "events.csv.gz").write_bytes(content[:-lost_byte_count])
    with pytest.raises(InputError, match="ended before the end-of-stream"):
        read_columns(path, batch_size=100_000)


def test_large_integers_keep_their_value_in_the_output(write_text, tmp_path):
    paths = [
        write_text("bits,wide\n1,-1\n2,18446744073709551615\n", "small.csv"),
        write_text("bits,wide\n3,-1\n18446744073709551615,99999999999999999999\n", "large.csv"),
    ]
    tables = [EventTable(location, []) for location in locate_files(paths)]
    batches = [batch for table in tables for batch in table.iterate_batches(table.columns)]
    schema = unify_schemas(batch.schema for batch in batches)
    write_batches(batches, schema, tmp_path / "output.parquet")
    write_batches(batches, schema, tmp_path / "output.root")
    expected = [1, 2, 3, 2**64 - 1]
    assert pq.read_table(tmp_path / "output.parquet")["bits"].to_pylist() == expected
    assert read_columns(tmp_path / "output.root", ["bits"])["bits"] == expected
    assert list(map(int, read_columns(paths[1])["wide"])) == [-1, 10**20 - 1]
