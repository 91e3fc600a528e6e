import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_utils.results import Results, prompts, read_results, write_results
from icl_utils.results.merging import merge_results

PIECES = st.sampled_from(["a" * 70, "b" * 130 + "\n", "\n", "é", "Review: ", "c" * 40 + "\n"])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(PIECES, max_size=8).map("".join), max_size=12))
def test_every_prompt_is_rebuilt_exactly(texts):
    parts = {}
    rows = prompts.stored(pd.DataFrame({"prompt": texts}), parts)
    assert [prompts.rebuilt(prompt, parts) for prompt in rows.prompt] == texts


def test_nested_demonstrations_are_stored_once_and_survive_saving_and_merging(tmp_path):
    examples = [f"Review: example number {n} of the set\nLabel: {n % 2}\n" for n in range(400)]
    texts = [f"{''.join(examples[:n])}Review: query {q}\nLabel:" for n in (20, 400) for q in "xyz"]
    runs = []
    for model in ("a", "b"):
        results = Results("h1", models={model: {}}, datasets={"d": {}}, runs=[{"parameters": {}}])
        rows = pd.DataFrame({"model": model, "dataset": "d", "prompt": texts, "plain_prompt": None})
        rows.loc[0, "plain_prompt"] = model * 200
        results.items = prompts.stored(rows, results.prompts)
        write_results(results, tmp_path / model)
        runs.append(read_results(tmp_path / model / "results/h1"))
    merged = merge_results(runs)
    assert [merged.prompt(prompt) for prompt in merged.items.prompt] == texts * 2
    assert [*map(merged.prompt, merged.items.plain_prompt.dropna())] == ["a" * 200, "b" * 200]
    assert sum(text.count("example number") for _, text in merged.prompts.values()) == 400


def test_a_short_prompt_stays_as_it_is_so_that_it_can_be_a_condition():
    rows = pd.DataFrame({"prompt": ["terse", "polite"]})
    pd.testing.assert_frame_equal(prompts.stored(rows, {}), rows)
