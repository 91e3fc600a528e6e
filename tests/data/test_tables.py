"""A file as people really save it reads as the clean one does; a faulty one says why."""

import csv
import gzip
import io
import json
import unicodedata

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_utils import load_dataset
from icl_utils.data import files
from icl_utils.data.tables import read_table
from icl_utils.errors import UserError

ROWS = [
    ["Where is my parcel, please?", "late post"],
    ["The café was shut; sad", "NA"],
    ['He said "no" twice', "007"],
    ["Two lines\nof text", "late post"],
    ["null", "NA"],
    ["Müller paid 5 € too much", "007"],
    ["<script>{x}</script> $y$", "late post"],
    ["None of it came", "NA"],
    ["=1+1 is on the bill", "007"],
]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
RECORDS = FRAME.to_dict("records")


def delimited(rows=ROWS, header=("text", "label"), **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(out := io.BytesIO())
    return out.getvalue()


CLEAN = delimited()
SAVED = {
    "clean.csv": CLEAN,
    "UPPER.CSV": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "utf16-no-mark.csv": CLEAN.encode("utf-16-be"),
    "windows.csv": CLEAN.encode("cp1252"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "no-break.csv": CLEAN.replace(" ", "\xa0"),
    "semicolons.csv": delimited(delimiter=";"),
    "sep.csv": "sep=;\n" + delimited(delimiter=";"),
    "tabs.tsv": delimited(delimiter="\t"),
    "unicode-text.txt": delimited(delimiter="\t").encode("utf-16"),
    "title.csv": "Tickets, by week\nExported,today\n\n" + CLEAN,
    "title-own-headings.csv": "Tickets;\n" + delimited(header=["Anliegen", "Team"], delimiter=";"),
    "empty-rows.csv": "\n" + CLEAN.replace("NA\n", "NA\n,\n\n"),
    "headings.csv": delimited(header=[" TEXT ", "Label "]),
    "spaced.csv": delimited(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "no-header.csv": CLEAN.partition("\n")[2],
    "joined.csv": delimited(ROWS[:4]) + "\ufeff" + delimited(ROWS[4:]),
    "index.csv": FRAME.set_axis(["Anliegen", "Team"], axis=1).to_csv(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "records.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": FRAME.to_json(),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "split.json": FRAME.to_json(orient="split"),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "table.parquet": FRAME.to_parquet(),
    "book.xlsx": workbook(Notes=[["Read me"]], Data=[["Tickets"], [], ["Text", "Label"], *ROWS]),
}


def pairs(data):
    return sorted([example.text, example.label] for example in data.train + data.test)


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_dataset(write, name):
    data = load_dataset(write(name, SAVED[name]))
    assert pairs(data) == sorted(ROWS)
    assert data.fingerprint == load_dataset(FRAME).fingerprint


def test_other_scripts(write):
    rows = [
        ["包裹在哪里", "物流"],
        ["Где посылка?", "物流"],
        ["أين الفاتورة", "💶"],
        ["请退款", "💶"],
    ]
    path = write("données 表.csv", delimited(rows, ["内容", "类别"]).encode("utf-16"))
    assert pairs(load_dataset(path)) == sorted(rows)


def test_a_text_that_equals_its_heading_does_not_hide_the_header(write):
    rows = [*ROWS, ["text", "NA"]]
    assert pairs(load_dataset(write("t.csv", delimited(rows)))) == sorted(rows)


def test_unquoted_tabs_keep_their_quotes(write):
    path = write("t.tsv", 'text\tlabel\n"open\ta\nshut"\ta\nplain\tb\n')
    assert read_table(path).rows["text"].tolist() == ['"open', 'shut"', "plain"]


def test_rows_are_numbered_as_in_a_spreadsheet(write):
    table = read_table(write("t.csv", 'Title\n\nq,a\n"x\ny",1\n\nz,2\n'))
    assert table.rows.to_dict("index") == {4: {"q": "x\ny", "a": "1"}, 6: {"q": "z", "a": "2"}}


def test_typed_cells_read_as_their_author_sees_them(write):
    path = write("t.json", '[{"a": 1.50, "b": true, "c": null, "d": {"e": ["x"]}, "f": "\\ud800"}]')
    expected = {"a": "1.50", "b": "true", "c": "", "d.e": "x", "f": "?"}
    assert read_table(path).rows.loc[1].to_dict() == expected
    book = openpyxl.Workbook()
    book.active.append(["code", "count"])
    book.active.append([7, 2.0])
    book.active["A2"].number_format = "000"
    book.save(path := write("t.xlsx", ""))
    assert read_table(path).rows.loc[2].tolist() == ["007", "2"]


CELL = st.text(st.sampled_from("ab é,;|\"'\n\\包"), min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.lists(CELL, min_size=2, max_size=2), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_csv_writes_is_read_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(delimited(rows, delimiter=delimiter).encode())
    assert read_table(path, ["text", "label"]).rows.to_numpy().tolist() == rows


@given(st.sampled_from(sorted(SAVED)), st.integers(0, 400), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_never_gives_a_traceback(tmp_path_factory, name, at, junk, cut):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + 1 :]))
    try:
        assert len(load_dataset(path).labels) > 1
    except UserError as error:
        assert name in str(error)


FAULTS = {
    "empty.csv": ("", "is empty"),
    "header.csv": ("text,label\n", "no rows"),
    "wide.csv": ("text,label\na,x\nb, c,y\n", "row 3: there are 3 cells"),
    "quote.csv": ('text,label\na,x\n"b,y\nc,y\n', "row 3: a quotation mark"),
    "cyrillic.csv": ("text,label\nпосылка,x\n".encode("cp1251"), "line 2.*Save the file as UTF-8"),
    "mixed.csv": ("text,label\né,x\n".encode() + b"\xe9,y\n", "line 3"),
    "binary.csv": (b"\0\0\0\0ab" * 9, "not a text file"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:40], "damaged gzip"),
    "columns.csv": ("," * 3000 + "a\n", "limit of 2,000"),
    "keys.json": (json.dumps([{i: 1} for i in range(3000)]), "limit of 2,000"),
    "syntax.jsonl": ('{"text": "a"}\n{"text": }\n', "line 2, column 10"),
    "strings.json": ('["a", "b"]', "row 1: this is not an object"),
    "deep.json": ('[{"a":' + '{"a":' * 40 + "1" + "}" * 41 + "]", "32 levels"),
    "abyss.json": ("[" * 100_000, "nested too deeply"),
    "two-lists.json": (json.dumps({"a": RECORDS, "b": RECORDS}), "both 'a' and 'b'"),
    "cut.parquet": (SAVED["table.parquet"][:99], "damaged Parquet"),
    "cut.xlsx": (SAVED["book.xlsx"][:99], "not a readable xlsx"),
    "old.xls": (b"\xd0\xcf\x11\xe0", "old or encrypted"),
    "two.xlsx": (workbook(A=[["text", "label"], *ROWS], B=[["text", "label"], *ROWS]), "'A' and"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_names_the_file_and_the_cause(write, name):
    content, cause = FAULTS[name]
    with pytest.raises(UserError, match=f"^{name}.*{cause}"):
        load_dataset(write(name, content))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_also_counts_unpacked_bytes(write, monkeypatch, pack):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="more than the limit"):
        files.read_text(write("big.csv", pack(b"a" * 1001)))
