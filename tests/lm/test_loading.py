"""The ways to name a model, each held to a plain forward pass of the same weights."""

import json
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch
import transformers
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm import fetch_model, files, inspect_model, load_encoder
from icl_utils.lm.checkpoint import open_checkpoint
from icl_utils.lm.names import place_in_series
from icl_utils.runner import fetch
from icl_utils.runner.cli import main

PROMPTS = [f"Review: a good film\nSentiment: positive\n\nReview: {q}\nSentiment:" for q in "ab"]
LABELS = [" positive", " negative\n"]


def assert_scores_as(lm, reference):
    expected = [reference.score(prompt, LABELS) for prompt in PROMPTS]
    np.testing.assert_allclose(lm.score(PROMPTS, LABELS), expected, atol=1e-3)


def make_adapter(reference, folder, base):
    """Train nothing, but leave `reference` with an adapter that changes its scores."""
    torch.manual_seed(0)
    settings = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    reference.network = peft.get_peft_model(reference.network, settings).eval()
    reference.network.peft_config["default"].base_model_name_or_path = base
    reference.network.save_pretrained(folder, save_embedding_layers=False)
    return str(folder)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Folders by id and revision, served into an empty cache of the hub's own layout."""
    hub = SimpleNamespace(folders={}, downloaded=[], cut=None, gated=set())
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache := tmp_path / "cache"))

    def find(repo, revision):
        for (name, branch), folder in hub.folders.items():
            commit = files.digest(str(folder)).hex()[:40]
            if name == repo and (revision or "main") in (branch, commit):
                return Path(folder), commit
        if any(name == repo for name, _ in hub.folders):
            raise RevisionNotFoundError.__new__(RevisionNotFoundError)
        raise ConnectionError

    def model_info(repo, revision, timeout):
        folder, commit = find(repo, revision)
        listed = [SimpleNamespace(rfilename=file.name) for file in folder.iterdir()]
        config = {"peft": files.Files(repo, folder).adapter}
        return SimpleNamespace(sha=commit, siblings=listed, config=config, gated=repo in hub.gated)

    def auth_check(repo):
        raise GatedRepoError.__new__(GatedRepoError)

    def download(repo, file, revision):
        folder, commit = find(repo, revision)
        if file == hub.cut:
            raise ConnectionError("cut short")
        home = cache / f"models--{repo.replace('/', '--')}"
        for part in (home / "refs", home / "snapshots" / commit):
            part.mkdir(parents=True, exist_ok=True)
        if revision != commit:
            (home / "refs" / (revision or "main")).write_text(commit)
        hub.downloaded.append(file)
        return shutil.copy(folder / file, home / "snapshots" / commit)

    def snapshot(repo, revision, allow_patterns):
        paths = [download(repo, file, revision) for file in allow_patterns]
        return Path(paths[0]).parent

    monkeypatch.setattr(files, "auth_check", auth_check)
    monkeypatch.setattr(files, "snapshot_download", snapshot)
    monkeypatch.setattr(files, "model_info", model_info)
    monkeypatch.setattr(files, "hf_hub_download", download)
    return hub


def cut_network(monkeypatch):
    tried = []

    def refuse(*address, **options):
        tried.append(address)
        raise RuntimeError("there is no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(files, "model_info", refuse)
    return tried


def test_what_was_fetched_from_the_hub_loads_with_no_request(monkeypatch):
    model, encoder = "HuggingFaceTB/SmolLM2-135M", "sentence-transformers/all-MiniLM-L6-v2"
    fetch_model(model)
    fetch_model(encoder, encoder=True)
    tried = cut_network(monkeypatch)
    lm = load_model(model, "cpu")
    assert inspect_model(model, device="cpu") == (lm.describe()["revision"], 4 * 134_515_008)
    assert load_encoder(encoder)(["a"]).shape == (1, 384)
    assert not tried


def test_fetch_gets_an_adapters_base_and_one_format(hub, tiny, plain, exact, tmp_path, monkeypatch):
    reference = plain(base := tiny())
    Path(base, "model.safetensors").unlink()
    reference.network.save_pretrained(base, max_shard_size="60KB")
    for duplicate in ("pytorch_model.bin", "consolidated.safetensors", "model.onnx"):
        Path(base, duplicate).write_text("the same weights again")
    adapter = make_adapter(reference, tmp_path / "lora", "org/base")
    hub.folders = {("org/base", "main"): base, ("org/lora", "main"): adapter}
    inspect_model("org/base")
    assert all(file.endswith(".json") for file in hub.downloaded)

    fetch_model("org/lora")
    shards = {file.name for file in Path(base).glob("model-*")}
    assert len(shards) > 1
    weights = {file for file in hub.downloaded if not file.endswith(".json")}
    assert weights == shards | {"adapter_model.safetensors"}
    tried = cut_network(monkeypatch)
    assert_scores_as(lm := exact("org/lora"), reference)
    assert (lm.describe()["base"], lm.describe()["path"], tried) == ("org/base", "tree", [])
    with pytest.raises(UserError, match="icl-book fetch"):
        load_model("org/other")


def test_fetch_finds_a_gated_model_first(hub, llama, plain, tmp_path, monkeypatch, capsys):
    adapter = make_adapter(plain(llama), tmp_path / "lora", "org/base")
    hub.folders = {(f"org/{name}", "main"): llama for name in ("open", "base", "other")}
    hub.folders["org/lora", "main"], hub.gated = adapter, {"org/base", "org/other"}
    monkeypatch.setattr(fetch, "needs", lambda _: pytest.fail("The data was downloaded."))
    assert main(["fetch", "-p", "models", "[org/open, org/lora, org/other, openai:m]"]) == 1
    printed = capsys.readouterr().out
    assert "org/base: it is gated" in printed and "org/other: it is gated" in printed
    assert "org/open" not in printed and not hub.downloaded
    assert files.locked(adapter) == "org/base"
    fetch_model("org/base")  # as if with a token, which the node then does not need
    assert files.locked(adapter) is None
    monkeypatch.setattr(files, "auth_check", lambda repo: None)
    assert files.locked("org/other") is None


def test_revisions_are_a_series_and_only_fetch_moves_one(hub, tiny, llama, plain, exact, tmp_path):
    early = tiny(seed=1)
    hub.folders = {("org/m", "main"): llama, ("org/m", "step10"): early}
    assert_scores_as(exact("org/m", store=tmp_path), plain(llama))
    for lm in (exact("org/m@step10", store=tmp_path), exact("org/m", revision="step10")):
        assert_scores_as(lm, plain(early))
        found = lm.describe()
        assert (found["name"], found["series"], found["step"]) == ("org/m@step10", "org/m", 10)
    with pytest.raises(UserError, match="no revision step11"):
        load_model("org/m@step11")

    before = inspect_model("org/m").revision
    hub.folders["org/m", "main"] = early
    assert inspect_model("org/m").revision == before
    fetch_model("org/m")
    assert inspect_model("org/m").revision == lm.describe()["revision"] != before


@pytest.mark.parametrize("cut", ["model.safetensors", "generation_config.json", "tokenizer.json"])
def test_a_cut_download_is_not_taken_for_a_whole_one(hub, tiny, llama, cut):
    hub.folders, hub.cut = {("org/m", "main"): llama}, cut
    with pytest.raises(UserError, match="cut short"):
        fetch_model("org/m")
    hub.cut = None
    before = load_model("org/m").describe()["revision"]
    assert cut in hub.downloaded

    hub.folders, hub.cut = {("org/m", "main"): tiny(seed=1)}, cut
    with pytest.raises(UserError, match="cut short"):
        fetch_model("org/m")
    assert load_model("org/m").describe()["revision"] == before


def test_a_step_is_read_from_a_revision_or_a_folder(tmp_path):
    (folder := tmp_path / "me@lab" / "checkpoint-500").mkdir(parents=True)
    assert place_in_series(str(folder)) == {"series": str(folder.parent), "step": 500}
    assert place_in_series("a/b@stage1-step1000-tokens5B") == {"series": "a/b", "step": 1000}
    assert place_in_series("a/b@v2") == {"series": "a/b", "step": None}


def test_files_are_hashed_once_and_a_loaded_model_outlives_them(tiny, plain, exact):
    folder = tiny()
    lm, reference = exact(folder), plain(tiny())
    hashed = files._hash_once.cache_info().misses
    assert inspect_model(folder).revision == lm.describe()["revision"]
    assert files._hash_once.cache_info().misses == hashed

    with open(f"{folder}/model.safetensors", "r+b") as weights:  # in place, as cp does
        weights.write(Path(tiny(seed=1), "model.safetensors").read_bytes())
    assert_scores_as(lm, reference)
    assert inspect_model(folder).revision != lm.describe()["revision"]


def test_cut_and_nan_weights_are_named(tiny, plain):
    reference = plain(tiny())
    cut, cut_bin, diverged = tiny(), tiny(), tiny()
    Path(cut_bin, "model.safetensors").unlink()
    torch.save(reference.network.state_dict(), f"{cut_bin}/pytorch_model.bin")
    for path in (Path(cut, "model.safetensors"), Path(cut_bin, "pytorch_model.bin")):
        path.write_bytes(path.read_bytes()[:-5000])
        with pytest.raises(UserError, match=f"{path.parent.name}.*cut short"):
            load_model(path.parent)
    reference.network.model.embed_tokens.weight.data[-1, 3] = torch.nan
    reference.network.save_pretrained(diverged)
    with pytest.raises(UserError, match=rf"{Path(diverged).name} .*NaN.*embed_tokens"):
        load_model(diverged)


def test_an_adapter_is_stored_apart_from_its_base(llama, plain, exact, tmp_path):
    reference = plain(llama)
    assert_scores_as(exact(llama, store=tmp_path), reference)
    adapter = make_adapter(reference, tmp_path / "lora", llama)
    assert_scores_as(exact(adapter, store=tmp_path), reference)
    assert_scores_as(load_model(reference.network, tokenizer=reference.tokenizer), reference)

    path = Path(adapter, "adapter_config.json")
    settings = json.loads(path.read_text())
    for change, message in [
        ({"base_model_name_or_path": "/gone/for/good"}, "needs its base.*/gone/for/good"),
        ({"target_modules": ["q_proj", "k_proj"]}, "missing adapter keys"),
        ({"peft_type": "PREFIX_TUNING", "num_virtual_tokens": 4}, "acts on the prompt"),
    ]:
        path.write_text(json.dumps(settings | change))
        with pytest.raises(UserError, match=message):
            load_model(adapter)


@pytest.mark.parametrize("kind", ["SequenceClassification", "TokenClassification"])
def test_a_classifier_with_tied_embeddings_is_refused(kind, tiny, plain, tmp_path):
    base, folder = tiny(tie_word_embeddings=True), tiny()
    build = getattr(transformers, f"AutoModelFor{kind}").from_pretrained
    build(base).save_pretrained(folder)
    with pytest.raises(UserError, match=f"is a classifier .LlamaFor{kind}"):
        load_model(folder)
    for task in ("SEQ_CLS" if kind[0] == "S" else "TOKEN_CLS", None):
        adapted = peft.get_peft_model(build(base), peft.LoraConfig(task_type=task, r=2))
        adapted.save_pretrained(tmp_path / "lora")
        with pytest.raises(UserError, match="is a classifier"):
            load_model(tmp_path / "lora")
        with pytest.raises(UserError, match=r"is a classifier|no causal"):
            load_model(adapted, tokenizer=plain(base).tokenizer)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("rows", [0, 40])  # past the tokenizer's length; the base has 16
@pytest.mark.parametrize(
    "trained",
    [
        {"target_modules": ["q_proj"]},
        {"target_modules": ["q_proj", "embed_tokens", "lm_head"]},
        {"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens", "lm_head"]},
    ],
)
def test_an_adapter_with_resized_embeddings(trained, rows, tied, tiny, plain, exact, tmp_path):
    reference = plain(base := tiny(tie_word_embeddings=tied))
    network, tokens = reference.network, len(reference.tokenizer)
    network.resize_token_embeddings(tokens + 16, mean_resizing=False)
    network.save_pretrained(base)
    network.resize_token_embeddings(tokens + rows, mean_resizing=False)
    settings = peft.LoraConfig(r=2, init_lora_weights=False, **trained)
    reference.network = peft.get_peft_model(network, settings).eval()
    for part in (reference.network, reference.tokenizer):
        part.save_pretrained(tmp_path)
    assert_scores_as(lm := exact(tmp_path), reference)
    with pytest.raises(UserError, match=f"from 0 to {tokens + rows - 1}"):
        lm.score([[tokens + rows]], [[5]])


def test_a_loaded_model_is_left_as_it_was_and_never_answered_stale(llama, plain, tmp_path):
    reference = plain(llama)
    network = transformers.AutoModelForCausalLM.from_pretrained(llama).train()

    def state():
        return (
            network.config.to_dict(),
            network.config._attn_implementation,
            *(
                (type(module), module.training, len(module._forward_hooks))
                for module in network.modules()
            ),
        )

    before = state()
    lm = load_model(network, tokenizer=reference.tokenizer, store=tmp_path)
    assert_scores_as(lm, reference)
    assert state() == before
    assert lm.describe()["path"] == "tree"
    ids = torch.tensor([[5, 6, 7]])
    network(ids, labels=ids).loss.backward()
    torch.testing.assert_close(
        network(ids).logits, reference.network(ids).logits, atol=1e-4, rtol=0
    )

    def first_token_only(module, inputs, output):
        return torch.cat([output[:, :1] * 3, output[:, 1:]], dim=1)

    for change in (
        lambda n: n.model.layers[0].self_attn.v_proj.weight.data.mul_(2),
        lambda n: n.model.layers[0].mlp.register_forward_hook(lambda _, i, output: output + 1),
        lambda n: n.lm_head.register_forward_hook(lambda _, i, output: output / 2),
        lambda n: n.model.layers[0].mlp.register_forward_hook(first_token_only),
    ):
        change(network), change(reference.network)
        assert_scores_as(lm, reference)
    with pytest.raises(UserError, match="needs `tokenizer=`"):
        load_model(network)


def test_an_untrained_twin_has_weights_and_answers_of_its_own(tiny, exact, tmp_path):
    folder, prompts = tiny(seed=1), ["a good film"]
    trained = exact(folder, store=tmp_path).score(prompts, LABELS)
    before = torch.get_rng_state()
    untrained = exact(f"{folder}@random", store=tmp_path).score(prompts, LABELS)
    assert torch.equal(torch.get_rng_state(), before)
    assert np.abs(trained - untrained).min() > 0.01
    torch.manual_seed(5)
    np.testing.assert_allclose(exact(f"{folder}@random").score(prompts, LABELS), untrained, 1e-5)


def test_a_hook_on_late_positions_meets_plain_passes(llama, plain, capsys):
    def late(module, inputs, output):
        return torch.cat([output[:, :16], output[:, 16:] * 3], dim=1)

    reference, prompts = plain(llama), [f"{'a long example ' * 9}{n}" for n in ("x", "y z")]
    reference.network.model.layers[0].mlp.register_forward_hook(late)
    lm = load_model(reference.network, tokenizer=reference.tokenizer)
    expected = [reference.score(prompt, LABELS) for prompt in prompts]
    np.testing.assert_allclose(lm.score(prompts, LABELS), expected, atol=1e-3)
    assert "hooks of its own" in capsys.readouterr().err


def test_the_text_model_of_a_multimodal_checkpoint(llama, plain, exact, tmp_path):
    reference = plain(llama)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.Mistral3Config(
        text_config=reference.network.config.to_dict() | {"model_type": "mistral"},
        vision_config=sizes | {"model_type": "pixtral", "num_attention_heads": 2, "head_dim": 8},
        tie_word_embeddings=False,
    )
    reference.network = transformers.Mistral3ForConditionalGeneration(config).eval()
    reference.network.save_pretrained(tmp_path)
    reference.tokenizer.save_pretrained(tmp_path)
    assert_scores_as(lm := exact(tmp_path), reference)
    assert (lm.describe()["path"], lm.context_length) == ("tree", 512)


@pytest.mark.parametrize(
    ("name", "key"), [("rope_parameters", "rope_type"), ("rope_scaling", "type")]
)
@pytest.mark.parametrize("kind", ["linear", "yarn"])
def test_rope_overrides_stretch_the_context(kind, name, key, tiny, plain, exact, tmp_path):
    own = {"rope_type": "default", "rope_theta": 500.0}
    folder = tiny(rope_parameters=dict(own))
    saved = tiny(rope_parameters=own | {"rope_type": kind, "factor": 4.0})
    exact(folder, store=tmp_path).score(PROMPTS, LABELS)
    lm = exact(folder, store=tmp_path, model_options={name: {key: kind, "factor": 4.0}})
    assert_scores_as(lm, plain(saved))
    # A checkpoint with a linear factor states its length as it is after stretching.
    assert (lm.context_length, exact(saved).context_length) == (
        2048,
        2048 if kind == "yarn" else 512,
    )


def test_a_context_that_is_already_stretched_stays(tiny):
    rope = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
    assert open_checkpoint(tiny(rope_parameters=rope | {"rope_theta": 1e4})).context_length == 512


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_options": {"rope_scalling": 2}}, "rope_scalling"),
        ({"model_options": {"token": "secret"}}, "hf auth login"),
        ({"model_options": {"quantization_config": {"quant_method": "abacus"}}}, "abacus"),
        ({"revision": "step1"}, "is a folder"),
        ({"template_options": {"a": 1}}, "need `chat`"),
    ],
)
def test_bad_options_are_named(llama, options, message):
    with pytest.raises(UserError, match=message):
        load_model(llama, **options)
