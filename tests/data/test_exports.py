"""What labelling tools, survey tools and publishers write. The texts are model-written."""

import json

import pandas as pd
import pytest

from icl_utils import load_dataset
from icl_utils.errors import UserError

ROWS = [
    ("Hello, I was charged twice .", "billing"),
    ("Sorry, the invoice is wrong .", "billing"),
    ("Well, my password fails .", "login"),
    ("Help, ann@example.org is locked out .", "login"),
]


def lines(form):
    return "".join(f"{form.format(*row)}\n" for row in ROWS)


def jsonl(records):
    return "\n".join(map(json.dumps, records))


def task(number, text, *chosen):
    """As Label Studio exports it. None is an annotator who skipped."""
    notes = [
        {"id": n, "completed_by": n + 1, "was_cancelled": label is None, "lead_time": 2.5}
        | {"result": [{"from_name": "team", "type": "choices", "value": {"choices": [label]}}]}
        for n, label in enumerate(chosen)
    ]
    return {
        "id": number,
        "annotations": notes,
        "data": {"text": text},
        "updated_by": number % 2 + 1,
    }


EXPORTS = {
    "prodigy.jsonl": jsonl(
        {"text": text, "_input_hash": len(text), "label": label, "answer": answer}
        for text, label, answer in [
            *((*row, "accept") for row in ROWS),
            *(("A parcel", "billing", "reject"), ("Hm", "login", "ignore"), ("Eh", "login", "?")),
        ]
    ),
    "prodigy-choice.jsonl": jsonl(
        {"text": text, "options": [{"id": "billing"}, {"id": "login"}], "accept": [label]}
        | {"answer": answer, "_view_id": "choice"}
        for text, label, answer in [*((*row, "accept") for row in ROWS), ("Hm", "login", "ignore")]
    ),
    "label-studio.json": json.dumps(
        [task(n, text, label, label) for n, (text, label) in enumerate(ROWS[:2])]
        + [task(2, ROWS[2][0], "billing", "login", "login"), task(3, ROWS[3][0], None, "login")]
        + [task(4, "They disagree", "billing", "login"), task(5, "Nobody has seen it")]
    ),
    "label-studio.csv": "annotation_id,annotator,text,team,updated_by\n"
    + "".join(f'{n},{n % 2},"{text}",{label},{n % 2}\n' for n, (text, label) in enumerate(ROWS)),
    "doccano.jsonl": jsonl(
        {"text": text, "label": [label], "Comments": []} for text, label in ROWS
    ),
    "choices.csv": "text,label\n" + lines('"{}","{{""choices"": [""{}""]}}"'),
    "argilla.jsonl": jsonl(
        {"text": text, "label.responses": [label], "label.responses.users": ["u"]}
        for text, label in ROWS
    ),
    "turk.csv": "WorkerId,AssignmentStatus,Input.text,Answer.category.label\n"
    + lines('W,Approved,"{}",{}')
    + "V,Rejected,A parcel,login\n",
    "qualtrics.csv": "Q1,Q2\nWhat went wrong?,Which team?\n"
    + '"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}"\n'
    + lines('"{}",{}'),
    "surveymonkey.csv": "What went wrong?,Which team?\nOpen-Ended Response,Response\n"
    + lines('"{}",{}'),
    "phrasebank.txt": lines("{}@{}"),
    "phrasebank-title.txt": "Sentences\n" + lines("{}@{}") * 3 + "No label, yet .\n",
    "fasttext.txt": lines("__label__{1} {0}"),
    "fasttext-last.txt": lines("{} __label__{}"),
    "bars.txt": lines("{1} ||| {0}"),
}


def pairs(data):
    return sorted({(example.text, example.label) for example in data.train + data.test})


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_labels_that_were_chosen(write, name):
    assert pairs(load_dataset(write(name, EXPORTS[name]))) == sorted(ROWS)


def test_trec_lines_with_one_comma_each(write):
    found = load_dataset(write("train.label", lines("ENTY:{1} {0}")))
    assert pairs(found) == sorted((text, f"ENTY:{label}") for text, label in ROWS)


def test_a_table_that_ends_in_handles_is_still_a_table(write):
    found = load_dataset(write("a.csv", lines("{1};{0:.12} is for @shop")))
    assert found.labels == ["billing", "login"]


@pytest.mark.parametrize(
    "cell",
    ["billing#login", '{"choices": ["billing", "login"]}', "billing;login", "login, billing"],
)
def test_several_labels_are_refused_however_they_are_written(cell):
    with pytest.raises(UserError, match="row 5: there are several labels"):
        load_dataset(pd.DataFrame([*ROWS, ("Both", cell)], columns=["text", "label"]))


def test_a_mark_inside_a_name_divides_nothing():
    labels = ["#1", "C", "C#", "F#", "no#2", "yes", "yes, often"]
    table = pd.DataFrame({"text": map(str, range(14)), "label": labels * 2})
    assert load_dataset(table).labels == labels
