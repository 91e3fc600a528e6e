"""A model's files: in a folder, or at one commit of the hub, which is asked only for what is not
yet in the cache."""

import hashlib
import json
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import (
    auth_check,
    hf_hub_download,
    model_info,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

from icl_utils.errors import UserError
from icl_utils.lm.names import is_folder, split_revision
from icl_utils.lm.store import digest

GATED = "it is gated. Accept its licence on the hub, then log in with `hf auth login`."

_CONFIGS = ("config.json", "adapter_config.json")
_TOKENIZERS = ("tokenizer_config.json", "tokenizer.json", "tokenizer.model", "vocab.json")
# In transformers' order of preference. Only the first that a model has is downloaded.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_SMALL = {".json", ".model", ".txt", ".py", ".jinja", ".tiktoken"}
_HASHED = {".safetensors", ".bin", ".json", ".model", ".txt", ".py", ".jinja"}
_HUB_TIMEOUT = 20


@dataclass(frozen=True)
class Files:
    source: str  # the hub id or the folder
    folder: Path  # what to load: given an id, transformers makes requests even if told not to
    commit: str | None = None

    @property
    def adapter(self) -> dict[str, Any] | None:
        """The configuration of the PEFT adapter that this is. With full weights it is a model."""
        if self._has("adapter_config.json") and not self._has(*_WEIGHTS):
            return json.loads((self.folder / "adapter_config.json").read_bytes())
        return None

    @property
    def has_tokenizer(self) -> bool:
        return self._has(*_TOKENIZERS, "vocab.txt")

    @property
    def has_weights(self) -> bool:
        name = _first(_WEIGHTS + _ADAPTER_WEIGHTS, os.listdir(self.folder))
        return name is not None and all(map(self._has, _shards(self.folder / name)))

    def revision(self) -> str:
        """The hub's commit, or a hash of the folder as it is now: dates and sizes can mislead."""
        if self.commit:
            return self.commit
        files = sorted(f for f in self.folder.iterdir() if f.suffix in _HASHED and f.is_file())
        with ThreadPoolExecutor() as pool:
            hashes = list(pool.map(_hash, files))
        return digest([file.name for file in files], *hashes).hex()[:40]

    def fetch_weights(self) -> None:
        if self.commit and not self.has_weights:
            _download(self.source, self.commit, weights=True)

    def _has(self, *names: str) -> bool:
        return any((self.folder / name).is_file() for name in names)


def find_files(name: str, update: bool = False) -> Files:
    """All but the weights. `update` gets the commit that the name now stands for, and them too."""
    source, revision = split_revision(name)
    if is_folder(source):
        folder = Path(source).expanduser()
        if revision:
            raise UserError(f"{source} is a folder, and has no revision {revision}. Leave it out.")
        if not any((folder / config).is_file() for config in _CONFIGS):
            raise UserError(f"{folder} has no config.json. Name a folder made by save_pretrained.")
        return Files(str(folder), folder)
    if os.path.isfile(os.path.expanduser(source)):
        raise UserError(
            f"{source} is a file. Name the folder that save_pretrained made or, for a GGUF file, "
            "serve it with llama-server and name it as openai:NAME."
        )
    cached = _cached(source, revision)
    if cached and not update:
        return cached
    try:
        return _download(source, revision, weights=update)
    except UserError:
        if cached and cached.has_weights:  # there is no network, and no need of one
            return cached
        raise


def locked(name: str) -> str | None:
    """The gated model, this or its base, that the hub would refuse. Nothing is downloaded."""
    source, revision = split_revision(name)
    with suppress(Exception):  # any other fault is named by the download
        files = find_files(name) if is_folder(source) else _cached(source, revision)
        if files and files.has_weights:
            adapter = files.adapter
        else:
            info = model_info(source, revision=revision, timeout=_HUB_TIMEOUT)
            try:
                if info.gated:  # anyone may list its files
                    auth_check(source)
            except GatedRepoError:
                return source
            adapter = (info.config or {}).get("peft")
        return locked(adapter["base_model_name_or_path"]) if adapter else None
    return None


def _cached(source: str, revision: str | None) -> Files | None:
    for config in _CONFIGS:
        if isinstance(path := try_to_load_from_cache(source, config, revision=revision), str):
            files = Files(source, Path(path).parent, Path(path).parent.name)
            # Another program may have fetched the configuration alone.
            if files.has_tokenizer or (files.adapter and files.has_weights):
                return files
    return None


def _download(source: str, revision: str | None, weights: bool) -> Files:
    try:
        info = model_info(source, revision=revision, timeout=_HUB_TIMEOUT)
    except RevisionNotFoundError:
        raise UserError(
            f"{source} has no revision {revision}. Name one of its branches, tags or commits."
        ) from None
    except GatedRepoError:
        raise
    except Exception:  # each HTTP library has errors of its own
        raise UserError(
            f"Cannot load the model {source}: it is neither a folder here nor a model that the hub "
            "will serve. Check the name and the connection; for a gated or private model, log in "
            "with `hf auth login`. For a machine with no network, run `icl-book fetch` first."
        ) from None

    listed = [file.rfilename for file in info.siblings or () if "/" not in file.rfilename]
    if not (config := _first(_CONFIGS, listed)):
        raise UserError(f"{source} has no config.json, so transformers cannot load it.")
    wanted = {file for file in listed if Path(file).suffix in _SMALL and ".index." not in file}
    if weights:
        if not (first := _first(_WEIGHTS + _ADAPTER_WEIGHTS, listed)):
            raise UserError(f"{source} has no weights in safetensors or PyTorch's format.")
        index = first.endswith(".json") and hf_hub_download(source, first, revision=info.sha)
        wanted.update(_shards(Path(index or first)))
    # What `_cached` looks for comes last, so that a cut download is not taken for a whole one.
    _complete(source, info.sha, wanted - {config, *_TOKENIZERS})
    _complete(source, info.sha, wanted & {*_TOKENIZERS})
    # By the branch's name, which only now moves to this commit in the cache.
    folder = Path(hf_hub_download(source, config, revision=revision)).parent
    return Files(source, folder, folder.name)


def _complete(source: str, commit: str | None, files: set[str]) -> None:
    """Download those of the files that the cache lacks."""
    if missing := [f for f in files if not try_to_load_from_cache(source, f, revision=commit)]:
        folder = Path(snapshot_download(source, revision=commit, allow_patterns=missing))
        if not all((folder / file).is_file() for file in missing):  # it hides a lost connection
            raise UserError(f"The download of {source} was cut short. Try again.")


def _first(wanted: Collection[str], present: Collection[str]) -> str | None:
    return next((name for name in wanted if name in present), None)


def _shards(path: Path) -> list[str]:
    if path.suffix != ".json":
        return [path.name]
    return sorted(set(json.loads(path.read_bytes())["weight_map"].values()))


def _hash(path: Path) -> bytes:
    # A copy can keep a file's size and date, but no program can set its time of change.
    stat = path.stat()
    return _hash_once(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@cache
def _hash_once(path: Path, *state: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
