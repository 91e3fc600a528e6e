"""`predict` labels with what was measured, or refuses."""

import shutil

import pandas as pd
import pytest

from icl_utils.compare import label_file, load_labeller
from icl_utils.errors import UserError

SMALL = {"lengths": [2], "selections": ["random"], "repeats": 2, "test_size": 16}


def by_keyword(prompt):
    return " billing" if "invoice" in prompt.rpartition("Text:")[2] else " 17"


@pytest.fixture
def served(text_server, compared, tickets):
    text_server.write = by_keyword
    options = {"models": ["openai:m"], "base_url": text_server.url, "datasets": [tickets]}
    compared(**options, **SMALL)
    return text_server


def test_a_served_model_must_be_the_one_that_was_measured(served, tmp_path):
    assert load_labeller(tmp_path, "prompt")(["an invoice"]).prediction[0] == "billing"
    served.name = "second"
    with pytest.raises(UserError, match="it was first, and is second"):
        load_labeller(tmp_path, "prompt")(["an invoice"])
    served.name, served.write = "first", lambda prompt: " billing"
    with pytest.raises(UserError, match="not the model that was measured"):
        load_labeller(tmp_path, "prompt")(["an invoice"])


def test_other_weights_show_on_any_set_up_and_their_results_replace_none(
    text_server, compared, tickets, tmp_path
):
    options = {"models": ["openai:m"], "base_url": text_server.url, "datasets": [tickets]}
    options |= SMALL | {"lengths": [0, 2]}
    text_server.write = lambda prompt: by_keyword(prompt) if "\n\n" in prompt else "hm"
    compared(**options)
    text_server.write = lambda prompt: by_keyword(prompt) if "\n\n" in prompt else "well"
    with pytest.raises(UserError, match="not the model that was measured"):
        load_labeller(tmp_path, "prompt")(["an invoice"])
    assert "well" in set(compared(**options).items.output)
    (kept,) = tmp_path.glob("earlier/*/results/compare/items.parquet")
    assert "hm" in set(pd.read_parquet(kept).output)


def test_a_comparison_from_elsewhere_is_not_followed_to_its_server(served, tmp_path):
    shutil.copytree(tmp_path / "results", tmp_path / "theirs/results")
    with pytest.raises(UserError, match="sets `base_url`"):
        load_labeller(tmp_path / "theirs", "prompt")(["an invoice"])
    for consent in ({"trust": True}, {"base_url": served.url}):
        assert (
            load_labeller(tmp_path / "theirs", "prompt", **consent)(["invoice"]).prediction[0]
            == "billing"
        )


def test_a_model_in_memory_must_still_give_its_scores(compared, models, tickets, tmp_path):
    other, measured = models()
    compared(measured, datasets=[tickets], **SMALL)
    with pytest.raises(UserError, match="not the model that was measured"):
        load_labeller(tmp_path, "prompt", model=other)(["about the invoice"])


def test_the_column_that_was_measured_is_labelled(compared, models, tickets, tmp_path):
    tickets.rename(columns={"text": "subject"}).assign(body="x").to_csv(tmp_path / "old.csv")
    options = {"datasets": [str(tmp_path / "old.csv")], "text_column": "subject"}
    compared(models()[1], **options, **SMALL)
    labeller, new, labelled = (
        load_labeller(tmp_path, "regression"),
        tmp_path / "new.csv",
        tmp_path / "l.csv",
    )
    new.write_text("body,Subject\nabout the parcel,about the invoice\n")
    label_file(labeller, new, labelled)
    assert pd.read_csv(labelled).prediction.tolist() == ["billing"]
    new.write_text("id,text\n1,about the invoice\n")
    with pytest.raises(UserError, match="of the column 'subject'"):
        label_file(labeller, new, labelled)
