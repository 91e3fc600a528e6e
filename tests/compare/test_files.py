"""Files in, and the same rows out."""

import csv
import json
import re
import tracemalloc
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference

from icl_utils.compare import Labeller, label_file
from icl_utils.errors import UserError

TEXTS = ["Café; très bien, merci", '=1+1 "so"', "two\nlines here", "", "Café; très bien, merci"]
TABLE = pd.DataFrame({"id": ["007", "-5", "1.50", "4", "5"], "message": TEXTS, "x": list("abcde")})


def first_word(texts):
    words = [text.split()[0].strip("=;") for text in texts]
    return pd.DataFrame({"prediction": words, "probability": 2 / 3, "status": "ok"})


LABELLER = Labeller("first word", [], first_word)
EXPECTED = ["Café", "1+1", "two", "", "Café"]


def rows_of(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", lambda path: TABLE.to_csv(path, index=False)),
        ("a.csv", lambda path: TABLE.to_csv(path, index=False, sep=";", encoding="cp1252")),
        ("a.csv.gz", lambda path: TABLE.to_csv(path, index=False)),
        ("a.json", lambda path: TABLE.to_json(path, orient="records")),
        ("a.parquet", TABLE.to_parquet),
    ],
)
@pytest.mark.parametrize("target", ["b.parquet", "b.jsonl", "b.xlsx"])
def test_every_row_and_column_is_kept(tmp_path, name, save, target):
    save(tmp_path / name)
    label_file(LABELLER, tmp_path / name, path := tmp_path / target)
    if target == "b.xlsx":
        sheet = openpyxl.load_workbook(path).active
        assert sheet["B3"].data_type == "s" and sheet["A3"].value == -5
        header, *rows = sheet.values
        found = pd.DataFrame(rows, columns=header, dtype=object)
    elif target == "b.jsonl":
        found = pd.DataFrame(map(json.loads, path.read_text("utf-8").splitlines()))
    else:
        found = pd.read_parquet(path)
    assert list(found) == [*TABLE, "prediction", "probability"]
    assert found[list(TABLE)].fillna("").astype(str).values.tolist() == TABLE.values.tolist()
    assert found.prediction.fillna("").tolist() == EXPECTED
    assert found.probability.dropna().tolist() == [0.6667] * 4


def test_csv_keeps_its_cells_and_gains_no_formula(tmp_path, capsys):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    label_file(LABELLER, tmp_path / "a.csv", tmp_path / "b.csv")
    assert [row[:3] for row in rows_of(tmp_path / "b.csv")] == rows_of(tmp_path / "a.csv")
    assert "1 row(s) have no prediction (no text): see row 5 of a.csv." in capsys.readouterr().err
    label_file(LABELLER, tmp_path / "b.csv", tmp_path / "c.tsv")
    assert rows_of(tmp_path / "c.tsv", delimiter="\t")[0][-3:] == [
        *("probability", "prediction_2", "probability_2")
    ]
    TABLE.to_parquet(tmp_path / "a.parquet")
    label_file(LABELLER, tmp_path / "a.parquet", tmp_path / "b.csv")
    assert rows_of(tmp_path / "b.csv")[2][:2] == ["-5", "'" + TEXTS[1]]


def test_typed_formats_keep_their_types(tmp_path):
    records = [{"n": 1, "text": " a b", "tags": ["x"], "more": {"k": None}}] * 2
    (tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    label_file(LABELLER, tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    found = map(json.loads, (tmp_path / "b.jsonl").read_text().split("\n\n"))
    assert list(found) == [r | {"prediction": "a", "probability": 0.6667} for r in records]
    table = pd.DataFrame({"n": [1.5, None, 3.0], "text": ["a b", None, "c d"]})
    table.to_parquet(tmp_path / "a.parquet")
    label_file(LABELLER, tmp_path / "a.parquet", tmp_path / "b.parquet")
    found = pd.read_parquet(tmp_path / "b.parquet")
    assert found[list(table)].equals(table) and found.prediction[2] == "c"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", 'a, b\n"c" d; e\n\nf\n', ["a, b", '"c" d; e', "", "f"]),
        ("a.txt", "Text\na\n", ["a"]),
        (
            "a.csv",
            'text\r\na\r\nb; c | d\r\n"e,\nf"\r\ng, h\r\n',
            ["a", "b; c | d", "e,\nf", "g, h"],
        ),
        ("a.csv", "text,id\na,1\n,\nb,2\n", ["a", "", "b"]),
        ("a.txt", "text,id\na,1\n", ["a"]),
        ("a.txt", "a\tb c\nd e\n", ["a\tb c", "d e"]),
        (
            "a.txt",
            "Question, why is it so late\nHi, so\n",
            ["Question, why is it so late", "Hi, so"],
        ),
        ("a.csv", "it is lost,20\nit is late,-3.99\n", ["it is lost", "it is late"]),
        ("a.txt", "well, question\nd e\n", ["well, question", "d e"]),
        ("a.csv", "it is lost,T-9\nit is late,T-10\n", ["it is lost", "it is late"]),
        ("a.csv", "gripe,no\nit is lost,9\nit is late,10\n", ["it is lost", "it is late"]),
    ],
)
def test_no_text_is_cut_or_lost(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    label_file(LABELLER, tmp_path / name, tmp_path / "b.csv")
    rows = rows_of(tmp_path / "b.csv")
    assert [row[0] for row in rows if "prediction" not in row] == expected


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        ("text\na\n", "a.csv", "is the file to label"),
        ("text\na\n", "mine.csv", "not as icl-book wrote it"),
        ("text\na\n", "b.doc", "must end in one of"),
        ("text\na\n", "b.json", "must end in one of"),
        ("text\na\n", "no/b.csv", "There is no folder"),
        ("text\n" + "a" * 40_000, "b.xlsx", "characters a cell"),
        ("text\n", "b.csv", "has no rows of data"),
        ('text\n"a\nb\n', "b.csv", "quotation mark"),
        ("my card is lost\nit is late\n", "b.csv", "a heading or a text"),
        ("ann,my card is lost\nbob,it is late\n", "b.csv", "a heading or a text"),
        ("1,it is lost,n/a\n2,it is late,2020-01-01\n", "b.csv", "a heading or a text"),
        ("my card is not here,question\nit is late,gripe\n", "b.csv", "a heading or a text"),
        ("text,id\n,1\n,2\n", "b.xlsx", "No row of a.csv got a label"),
    ],
    ids=range(13),
)
def test_refusals_come_before_any_work(tmp_path, content, target, message):
    (tmp_path / "a.csv").write_text(content)
    (tmp_path / "mine.csv").write_text("text,label\na,b\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UserError, match=message):
        label_file(Labeller("unused", [], None), tmp_path / "a.csv", tmp_path / target)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_rows_are_written_as_they_come_and_a_stop_leaves_no_half_file(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(f"w{n} x" for n in range(100)))

    def stopping(texts):
        if "w99 x" in texts:
            assert len(rows_of(tmp_path / "b.csv.partial")) == 65
            raise KeyboardInterrupt
        return first_word(texts)

    with pytest.raises(KeyboardInterrupt):
        label_file(Labeller("stops", [], stopping), tmp_path / "a.txt", tmp_path / "b.csv")
    assert not (tmp_path / "b.csv").exists()
    label_file(LABELLER, tmp_path / "a.txt", tmp_path / "b.csv")
    assert [row[1] for row in rows_of(tmp_path / "b.csv")[1:]] == [f"w{n}" for n in range(100)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "b.csv"]


@pytest.mark.parametrize("name", ["b.csv", "b.jsonl", "b.parquet", "b.xlsx"])
def test_a_labelled_file_is_replaced_only_while_it_is_as_we_wrote_it(tmp_path, name):
    source, target = tmp_path / "a.csv", tmp_path / name
    TABLE.to_csv(source, index=False)
    (mine := tmp_path / f"{name}.partial").write_text("mine")
    label_file(LABELLER, source, target)
    label_file(LABELLER, source, target)
    target.write_bytes(corrected := target.read_bytes() + b"\n")
    with pytest.raises(UserError, match="not as icl-book wrote it"):
        label_file(Labeller("unused", [], None), source, target)
    assert (target.read_bytes(), mine.read_text()) == (corrected, "mine")


def test_a_file_that_is_saved_during_the_work_stays(tmp_path):
    def meanwhile(texts):
        (tmp_path / "b.csv").write_text("mine")
        return first_word(texts)

    TABLE.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(UserError, match="changed meanwhile"):
        label_file(Labeller("slow", [], meanwhile), tmp_path / "a.csv", tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == "mine"
    assert len(rows_of(tmp_path / "b.csv.partial")) == 6


def test_no_cell_becomes_a_formula(tmp_path):
    (tmp_path / "a.csv").write_text("text, =h\n+SUM(A1) b, =2+2\n-5 d,x\n")
    label_file(LABELLER, tmp_path / "a.csv", tmp_path / "b.csv")
    assert [row[1:3] for row in rows_of(tmp_path / "b.csv")[1:]] == [
        *([" =2+2", "'+SUM(A1)"], ["x", "-5"])
    ]
    label_file(LABELLER, tmp_path / "a.csv", tmp_path / "b.tsv")
    header, first, _ = rows_of(tmp_path / "b.tsv", delimiter="\t")
    assert [header[1], *first[:3]] == ["'=h", "'+SUM(A1) b", "'=2+2", "'+SUM(A1)"]


# What «…» holds is ours. The rest is the source.
AS_IT_CAME = {
    "a.csv": 'Preis;text«;prediction;probability»\r\n12,50;"süß; gut"«;süß;0,6667»\r\n',
    "title.csv": 'sep=;\nMay\n\n"id";text;«;prediction;probability»\n1.5; "a\nb"«;;a;0.6667»\n\n'
    "2.5;;«;;»\n3.5;c d ;«;c;0.6667»",
    "a.tsv": 'text\tn«\tprediction\tprobability»\rsay "no\t007«\tsay\t0.6667»\r',
    "a.txt": "id\ttext«\tprediction\tprobability»\n1\tà b«\tà\t0.6667»\n",
    "a.jsonl": '{"n":12.50,"text":"a \\u00e9}"«, "prediction": "a", "probability": 0.6667»}\r\n\r\n'
    '{"text":"b","m":{"k":1e3}«, "prediction": "b", "probability": 0.6667» }',
    "a.json": '[\n {\n  "text": "a é"«, "prediction": "a", "probability": 0.6667»\n },\n {},\n'
    ' {"text": "b"«, "prediction": "b", "probability": 0.6667»}\n]\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", AS_IT_CAME)
def test_a_text_file_gains_our_columns_and_keeps_every_byte(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(re.sub("«.*?»", "", AS_IT_CAME[name]).encode(encoding))
    label_file(LABELLER, tmp_path / name, target := tmp_path / f"new-{name}")
    assert target.read_bytes() == re.sub("[«»]", "", AS_IT_CAME[name]).encode(encoding)


def test_labels_that_the_encoding_lacks_are_not_garbled(tmp_path, capsys):
    (tmp_path / "a.csv").write_bytes("text,n\nwhere is the café,1\n".encode("cp1252"))
    chinese = Labeller("", [], lambda t: first_word(["物流"] * len(t)), labels=["物流"])
    label_file(chinese, tmp_path / "a.csv", tmp_path / "b.csv")
    assert rows_of(tmp_path / "b.csv")[1][:3] == ["where is the café", "1", "物流"]
    assert "b.csv is in UTF-8" in capsys.readouterr().err


def test_a_workbook_gains_our_columns_and_keeps_all_else(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], sheet = "Read me", book.create_sheet("Tickets")
    for row in [["May"], ["text", "day", "paid", "sum"], ["+A1 b", date(2024, 5, 1), True, "=1+2"]]:
        sheet.append(row)
    sheet["A5"], sheet["D5"], sheet["E5"].number_format = "c d", 12.5, "0.0"
    sheet["A5"].hyperlink = "https://example.org/5"
    sheet.add_chart(BarChart(), "J1")
    sheet._charts[0].add_data(Reference(sheet, 4, 3, 4, 5))
    book.save(source := tmp_path / "a.xlsx")
    label_file(LABELLER, source, target := tmp_path / "b.xlsx")

    old, new = zipfile.ZipFile(source), zipfile.ZipFile(target)
    assert old.namelist() == new.namelist()
    assert [n for n in old.namelist() if old.read(n) != new.read(n)] == ["xl/worksheets/sheet2.xml"]
    old, new = (openpyxl.load_workbook(path)["Tickets"] for path in (source, target))
    for cell in (cell for row in old["A1:D5"] for cell in row):
        now = new[cell.coordinate]
        assert (now.value, now.data_type, now._style) == (cell.value, cell.data_type, cell._style)
    assert new["A5"].hyperlink.target == "https://example.org/5" and new["E3"].data_type == "s"
    assert [row[4:] for row in new.values] == [
        *((None, None), ("prediction", "probability"), ("+A1", 0.6667), (None, None), ("c", 0.6667))
    ]


def test_the_least_sure_rows_are_marked_for_review(tmp_path, capsys):
    def by_length(texts):
        return first_word(texts).assign(probability=[len(text) / 10 for text in texts])

    held_out = [0.9] * 100 + [0.5] * 100, [True] * 150 + [False] * 50
    labeller = Labeller("", [], by_length, held_out=held_out)
    (source := tmp_path / "a.csv").write_text("text,n\nvery sure,1\ndoubt,2\n,3\n")
    for accuracy, marks, said in [
        (0.95, ["no", "yes"], "Review the 1 row(s) marked yes"),
        (0.6, ["no", "no"], "the other 2 should be at least 60% right"),
        (0.99, ["yes", "yes"], "too little data to promise 99%"),
    ]:
        label_file(labeller, source, tmp_path / "b.csv", accuracy=accuracy)
        assert [row[-1] for row in rows_of(tmp_path / "b.csv")] == ["review", *marks, ""]
        assert said in capsys.readouterr().err
    with pytest.raises(UserError, match="between 0 and 1"):
        label_file(labeller, source, tmp_path / "b.csv", accuracy=95)


@pytest.mark.parametrize("stray", ["Z1048576", "XFD1048576"])
def test_a_stray_cell_costs_no_memory(tmp_path, stray):
    book = openpyxl.Workbook()
    for row in (["text", "id"], ["a b", 1], ["c d", 2]):
        book.active.append(row)
    book.active[stray] = "oops"
    book.save(tmp_path / "a.xlsx")
    tracemalloc.start()
    label_file(LABELLER, tmp_path / "a.xlsx", tmp_path / "b.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [row[2:4] for row in rows_of(tmp_path / "b.csv")[1:]] == [
        ["", "a"],
        ["", "c"],
        ["oops", ""],
    ]
    assert peak < 20e6
