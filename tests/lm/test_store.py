import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm.checkpoint import Checkpoint
from icl_utils.lm.store import Store, digest

PROMPTS = [f"Review: film {n} of the year\nSentiment:" for n in range(40)]
LABELS = [" positive", " negative\n", " org:founded"]


def ask(lm):
    return (
        lm.score(PROMPTS, LABELS).tolist(),
        lm.choose(PROMPTS, LABELS).tolist(),
        lm.generate(PROMPTS, 3),
        lm.generate(PROMPTS[:1] * 3, 3, temperature=1),
        lm.generate(PROMPTS, choices=LABELS),
    )


def test_stored_calls_cost_nothing(llama, tmp_path):
    first, second = load_model(llama, store=tmp_path), load_model(llama, store=tmp_path)
    assert ask(first) == ask(second)
    assert first.usage.computed_tokens > second.usage.computed_tokens == 0


def test_weights_are_loaded_only_for_what_is_not_stored(llama, tmp_path, monkeypatch):
    first, loads, load = load_model(llama, store=tmp_path), [], Checkpoint.load_network
    expected, word = ask(first), first.embeddings([5, 6])
    np.testing.assert_array_equal(word, first.embeddings(range(20))[5:7])
    monkeypatch.setattr(Checkpoint, "load_network", lambda *how: loads.append(1) or load(*how))
    second = load_model(llama, store=tmp_path)
    np.testing.assert_array_equal(second.embeddings([5, 6]), word)
    assert (ask(second), loads) == (expected, [])
    assert second.describe() == first.describe() | {"computed_tokens": 0}
    new = second.score(["A new one"], LABELS)
    np.testing.assert_allclose(new, first.score(["A new one"], LABELS))
    assert loads == [1]


def test_weights_that_change_before_they_are_needed_are_refused(tiny, tmp_path):
    load_model(folder := tiny(), store=tmp_path)
    lm = load_model(folder, store=tmp_path)
    shutil.copy(f"{tiny(seed=1)}/model.safetensors", folder)
    with pytest.raises(UserError, match="changed"):
        lm.score(PROMPTS, LABELS)


def test_an_interrupted_call_keeps_its_finished_waves(llama, exact, tmp_path, monkeypatch):
    undisturbed, lm = exact(llama), exact(llama, store=tmp_path)
    expected = undisturbed.score(PROMPTS, LABELS)
    engine = lm._backend._kernel.engine
    engine.pass_size, forward = 8, engine.forward

    def interrupted(*args, **options):
        if lm.usage.computed_tokens > 0.7 * undisturbed.usage.computed_tokens:
            raise KeyboardInterrupt
        return forward(*args, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(engine, "forward", interrupted)
        lm.score(PROMPTS, LABELS)
    before = lm.usage.computed_tokens
    np.testing.assert_allclose(lm.score(PROMPTS, LABELS), expected, atol=1e-3)
    assert lm.usage.computed_tokens - before < 0.6 * undisturbed.usage.computed_tokens


def test_other_weights_dtypes_and_candidates_are_never_answered_from_the_store(tiny, tmp_path):
    folder = tiny()
    old = load_model(folder, dtype="float32", store=tmp_path).score(PROMPTS, LABELS)
    for dtype, labels in (("bfloat16", LABELS), ("float32", LABELS[:2])):
        lm = load_model(folder, dtype=dtype, store=tmp_path)
        lm.score(PROMPTS, labels)
        assert lm.usage.computed_tokens
    weights = f"{folder}/model.safetensors"
    shutil.copystat(weights, other := f"{tiny(seed=1)}/model.safetensors")
    shutil.copy2(other, weights)  # the same size and date
    assert not np.allclose(load_model(folder, "cpu", store=tmp_path).score(PROMPTS, LABELS), old)


def test_damage_is_reported_and_never_returned(tmp_path):
    store = Store(tmp_path)
    store.write({b"key": [-1.25]})
    store.path.write_bytes(store.path.read_bytes().replace(b"-1.25", b"-7.25"))
    with pytest.raises(UserError, match="damaged"):
        store.read([b"key"])
    store.path.write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match=r"damaged.*Delete"):
        Store(tmp_path)


def test_a_full_disk_is_reported_and_keeps_what_was_stored(tmp_path, monkeypatch):
    store, connect = Store(tmp_path), sqlite3.connect
    store.write({b"kept": 1})

    def cramped(*args, **options):
        db = connect(*args, **options)
        db.execute("PRAGMA max_page_count = 2")
        return db

    monkeypatch.setattr(sqlite3, "connect", cramped)
    with pytest.raises(UserError, match="disk is full"):
        store.write({b"large": "x" * 100_000})
    assert store.read([b"kept", b"large"]) == {b"kept": 1}


def test_a_newer_format_is_refused_by_name(tmp_path):
    with closing(sqlite3.connect(Store(tmp_path).path)) as db:
        db.execute("PRAGMA user_version = 7")
    with pytest.raises(UserError, match="format 7"):
        Store(tmp_path)


def test_keys_tell_apart_where_parts_end():
    assert digest(b"ab", b"c") != digest(b"a", b"bc")


def test_results_are_committed_by_the_clock_and_at_the_end(tmp_path, monkeypatch):
    store, commits = Store(tmp_path), []
    write = store.write
    monkeypatch.setattr(store, "write", lambda results: commits.append(write(results)))
    keys = [digest(n) for n in range(2000)]
    with pytest.raises(KeyboardInterrupt), store.saving() as save:
        for key in keys:
            save({key: 1})
        for _ in range(600):  # nothing more is saved, as when the next wave is a long one
            if len(store.read(keys)) == len(keys):
                break
            time.sleep(0.05)
        assert len(store.read(keys)) == len(keys)
        save({b"last": 2})
        raise KeyboardInterrupt
    assert store.read([b"last"]) == {b"last": 2}
    assert len(commits) < 10
