from typing import Any, Literal

import nbformat
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from icl_utils.errors import UserError
from icl_utils.runner import Count, Share, Source
from icl_utils.runner.parameters import check_parameters, read_yaml
from icl_utils.runner.presets import _from_text, parameter_types, prepare
from icl_utils.runner.project import CHAPTERS, packaged

TYPES = {
    "datasets": list[Source],
    "repeats": Count,
    "share": Share,
    "chat": bool,
    "words": list[str] | None,
    "hops": list[Literal[1, 2]],
    "template": str | None,
    "per_model": dict[str, dict[str, Any]],
}


def read(content):
    return check_parameters(read_yaml(content, "preset"), TYPES)


def test_values_mean_what_the_user_meant():
    assert read(
        "words: [no, 007, 1e-4]\nchat: no\nshare: 1e-4\nrepeats: 010\nhops: 2\ntemplate:"
    ) == {
        "words": ["no", "007", "1e-4"],
        "chat": False,
        "share": 1e-4,
        "repeats": 10,
        "hops": [2],
        "template": None,
    }
    assert read("per_model: {m: {repeats: 2}}") == {"per_model": {"m": {"repeats": 2}}}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("datasets", "my #1: file.csv", ["my #1: file.csv"]),
        ("datasets", "[cr, sst2, cr]", ["cr", "sst2"]),
        ("datasets", "{train: a.csv, test: b.csv}", [{"train": "a.csv", "test": "b.csv"}]),
        ("template", r"Q: {text}\nA: {label}", "Q: {text}\nA: {label}"),
        ("template", "{text} => {label}", "{text} => {label}"),
        ("words", "null", None),
        ("words", "[None, some]", ["None", "some"]),
    ],
)
def test_command_line_values(name, text, expected):
    assert _from_text(name, text, TYPES) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("repeat: 3", "Did you mean `repeats`"),
        ("repeats: 0", "greater than or equal to 1"),
        ("repeats: many", "cannot be 'many'"),
        ("hops: [3]", "1 or 2"),
        ("datasets: []", "is empty"),
        ("chat: no\nchat: yes", "line 2, .*duplicate key"),
        ("chat: no\n\tshare: 1", "line 2"),
        ("words: " + "[" * 5000, "nests"),
        ("words: &a [x]\nhops: *a", "alias"),
        ("per_model: {m: {repeats: -1}}", "`repeats` cannot be"),
    ],
)
def test_bad_values_are_named(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@given(st.text("ab:-[]{}#'\"\n ,&*!|>01", max_size=25))
def test_any_text_gives_a_value_or_a_short_error(text):
    try:
        found = _from_text("words", text, TYPES)
    except UserError as error:
        assert len(str(error)) < 400
    else:
        assert found is None or all(isinstance(word, str) for word in found)


@pytest.mark.parametrize("preset", ["smoke", "quick", "cpu", "gpu", "paper"])
def test_every_preset_reads_the_same_under_plain_papermill(preset, tmp_path):
    for job in prepare(packaged(), CHAPTERS, preset, [], None, tmp_path):
        plain = yaml.safe_load((packaged() / f"parameters/{preset}/{job.chapter}.yml").read_text())
        checked = check_parameters(plain, parameter_types(job.notebook))
        assert checked | {"out_dir": str(tmp_path)} == job.parameters
        assert checked.get("samples", True) == (preset in ("smoke", "quick"))


def test_one_value_reaches_a_notebook_as_a_list_whatever_its_type(tmp_path):
    given = [("lengths", "2"), ("modes", "free")]
    h1, longicl = prepare(packaged(), ["h1", "longiclbench"], "smoke", given, None, tmp_path)
    assert (h1.parameters["lengths"], longicl.parameters["modes"]) == ([2], ["free"])
    assert _from_text("mine", "[1, a]", {"mine": list[Any]}) == [1, "a"]


def test_the_command_line_wins_over_per_model(tmp_path):
    (job,) = prepare(packaged(), ["h1"], "cpu", [("repeats", "7")], None, tmp_path)
    assert job.parameters["repeats"] == 7
    assert not any("repeats" in changes for changes in job.parameters["per_model"].values())


def test_a_parameter_that_papermill_cannot_read_can_still_be_set(tmp_path):
    source = 'a: int | None = None\nb = "x => y"\nc = 3\nd = "word"\ne: list[Own] = []'
    cell = nbformat.v4.new_code_cell(source, metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "n.ipynb")
    types = parameter_types(tmp_path / "n.ipynb")
    given = {"a": "8", "b": "{text} => {label}", "c": "0.5", "d": "12", "e": "007"}
    found = [_from_text(name, text, types) for name, text in given.items()]
    assert found == [8, "{text} => {label}", 0.5, "12", ["007"]]
