"""Every published claim is put to answerers that learned nothing, and none may get a verdict."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from transformers import AutoTokenizer

from icl_utils import load_dataset, load_model
from icl_utils.evidence.scores import NO_MODEL, Scores
from icl_utils.kbqa.experiment import BinderTrial
from icl_utils.report.claims import CLAIMS

TEXTS = {"lengths": [1, 8], "repeats": 6, "test_size": 16, "control_repeats": 0}
PAIRS = {"length": 8, "mappings": 6, "once_mappings": 12}
SIZES = {
    "h1": TEXTS,
    "h2": TEXTS | PAIRS | {"regression_demonstrations": 6},
    "h3": PAIRS | {"orders": 2},
    "kb-binder": {"repeats": 5, "test_size": 6, "shot_sweep": [1], "max_draft_tokens": 10},
    "longiclbench": {"rounds": [1, 2, 3], "repeats": 5, "test_size": 12, "max_new_tokens": 3}
    | {"modes": ["free"], "variants": ["grouped"], "instruction": ""},
}
FORM = r"\(JOIN .*\)"


def constant(prompt, candidates):
    return [-n for n in range(len(candidates))]


def last_label(prompt, candidates):
    def text(some):
        return some if isinstance(some, str) else "".join(map(chr, some))

    return [text(prompt).rfind(text(candidate)) for candidate in candidates]


def last_answer(prompt):
    return f" {re.findall(rf'{FORM}|l[0-9]+', prompt)[-1]}\n"


def nearest_form(prompt):
    *shown, (trait, toy) = re.findall(r"what (\w+) has (\[.*\])", prompt)
    return f" (JOIN (R {trait if trait in dict(shown) else shown[-1][0]}) {toy})\n"


def labelled(path, labels):
    rows = [(f"w{k} {n}", label) for k, label in enumerate(labels) for n in range(40)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(path, index=False)
    return str(path)


def datasets(chapter, folder):
    """Each is named for a benchmark that some claim asks for."""
    if chapter == "longiclbench":
        sizes = {"TacRED": 5, "DialogRE": 6, "Discovery": 12}
        return [
            labelled(folder / f"{k}.csv", [f"l{i}" for i in range(n)]) for k, n in sizes.items()
        ]
    if chapter != "kb-binder":
        reviews = load_dataset("sample-reviews")
        pd.DataFrame(reviews.train + reviews.test).to_csv(folder / "SST-2.csv", index=False)
        return [str(folder / "SST-2.csv")]
    pairs = [
        (f"toy {i}", trait) for i in range(40) for trait in ("colour", "size", "maker", "town")
    ]
    (folder / "toys.txt").write_text("".join(f"{t}|{r}|{r} of {t}\n" for t, r in pairs))
    rows = [(f"what {r} has [{t}]", f"(JOIN (R {r}) [{t}])") for t, r in pairs]
    pd.DataFrame(rows, columns=["question", "logical_form"]).to_csv(folder / "q.csv", index=False)
    return [
        {"kb": str(folder / "toys.txt"), "examples": str(folder / "q.csv"), "name": "MetaQA 1-hop"}
    ]


@pytest.fixture
def answerers(scripted, tiny):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    able = {"abilities": ["generate", "score", "tokens", "embeddings"], "tokenizer": tokenizer}
    found = {
        "constant": scripted(lambda _: " l0\n", score=constant, **able),
        "last label": scripted(last_answer, score=last_label, **able),
        "random weights": load_model(tiny(max_position_embeddings=8192)),
        "nearest form": scripted(nearest_form, abilities=["generate"]),
    }
    for name, lm in found.items():
        lm.own_name = name
    found["constant"].describe = lambda: {"parameters": 1, "recurrent": True}
    return found


@pytest.mark.parametrize("chapter", dict.fromkeys(claim["chapter"] for claim in CLAIMS.values()))
def test_no_claim_is_decided(chapter, answerers, run_notebook, tmp_path, monkeypatch):
    def some_compositional(trial, usual=BinderTrial._questions):
        return [
            replace(q, level="compositional") if n < 2 else q for n, q in enumerate(usual(trial))
        ]

    monkeypatch.setattr(BinderTrial, "_questions", some_compositional)
    monkeypatch.setattr(Scores, "known_as", lambda _, where: where.dataset.removesuffix(".csv"))
    models = list(answerers.values())[: 3 + (chapter == "kb-binder")]
    data = datasets(chapter, tmp_path)
    claims = run_notebook(chapter, *models, datasets=data, **SIZES[chapter]).claims
    decided = claims[claims.verdict.isin(["holds", "fails"]) & claims.model.ne(NO_MODEL)]
    assert decided[["key", "model", "method", "evidence"]].values.tolist() == []
    measured = set(claims.key[claims.evidence.ne("")])
    assert measured == {key for key, claim in CLAIMS.items() if claim["chapter"] == chapter}
