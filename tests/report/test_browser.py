import json

import pandas as pd
from bs4 import BeautifulSoup

from icl_utils.report import browser
from icl_utils.results import Results, prompts


def shown(rows, conditions=()):
    results = Results("h1", summary=pd.DataFrame(columns=list(conditions)))
    items = pd.DataFrame(rows).assign(model="m", dataset="d")
    results.items = prompts.stored(items, results.prompts)
    page = BeautifulSoup(browser.html(results), "html.parser")
    data = json.loads(page.script.string)
    return pd.DataFrame(data["rows"], columns=data["columns"]), data["parts"], page.p.text


def test_a_row_is_right_by_its_own_measure_and_unanswered_is_not_wrong():
    rows = {
        "gold": "a",
        "prediction": ["a", "b", "b", "b", None, None],
        "correct": [None, None, 1, 0.5, None, None],
        "status": ["ok", "ok", "ok", "ok", "invalid", "does not fit"],
        "scores": [[float("-inf"), 0.5]] * 6,
    }
    expected = ["right", "wrong", "right", "partly right", "wrong", "not answered"]
    assert shown(rows)[0][browser.RESULT].tolist() == expected


def test_a_large_run_is_sampled_with_its_rare_rows_and_says_so():
    rows = pd.DataFrame({"item": range(20_000), "gold": "a", "prediction": "a", "setting": "x"})
    rows.loc[:4, "prediction"] = "b"
    rows.loc[10:12, "setting"] = "rare"
    table, _, said = shown(rows, ["setting"])
    assert len(table) == browser.MOST_ROWS and "3,000 of the 20,000 items" in said
    assert (sum(table.prediction == "b"), sum(table.setting == "rare")) == (5, 3)


def test_long_prompts_bound_the_sample_and_each_one_shown_is_whole():
    texts = [f"{n}\n" * 60_000 + f"query {q}" for n in range(40) for q in range(5)]
    table, parts, said = shown({"item": range(200), "gold": "a", "prompt": texts})
    assert 5 < len(table) < 200 and "A sample" in said
    assert sum(len(text) for _, text in parts.values()) <= browser.MOST_TEXT
    assert all(prompts.rebuilt(row.prompt, parts) == texts[row.item] for row in table.itertuples())
