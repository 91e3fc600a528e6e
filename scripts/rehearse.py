"""Rehearse the job of an offline GPU node: `fetch`, then `run` of a GPU preset with no network.

The data folder and every cache start empty, and a local mirror of real files takes the place of
the live hosts. Other arguments, such as chapters and `-p NAME VALUE`, go to `icl-book`.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp
from time import monotonic
from typing import Any

import pandas as pd
import yaml

ROOT = Path(__file__).resolve().parents[1]
MODEL, ENCODER = "HuggingFaceTB/SmolLM2-135M", "sentence-transformers/all-MiniLM-L6-v2"
CHAPTERS = ("h1", "h2", "h3", "kb-binder", "longiclbench", "compare", "mechanism")
# Width, feed-forward width, layers, heads, and whether the embeddings are tied.
SHAPES = {
    "Qwen/Qwen3-1.7B-Base": (2048, 6144, 28, 16, True),
    "Qwen/Qwen3-4B-Base": (2560, 9728, 36, 32, True),
    "Qwen/Qwen3-8B-Base": (4096, 12288, 36, 32, False),
}
# Every dataset of the preset, with as little of all else as still runs each experiment.
SMALL = {
    "repeats": 1, "control_repeats": 1, "test_size": 2, "lengths": [2, 4], "length": 4,
    "shares": [0, 1], "mappings": 3, "mapping_demonstrations": 1, "orders": 2,
    "once_mappings": 3, "words_per_order": 10, "regression_demonstrations": 5, "per_dataset": {},
    "shots": 2, "shot_sweep": [1], "drafts": 2, "retrieved_drafts": 1, "max_draft_tokens": 16,
    "rounds": [1], "variant_rounds": 1, "grouped_rounds": 1, "variants": ["retrieved"],
    "retrieved_examples": 2, "max_new_tokens": 8, "max_examples": 8,
}  # fmt: skip
_NO_NETWORK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--preset", choices=["gpu", "gpu-hour"], default="gpu")
    add("--full", action="store_true", help="the preset's sizes and shapes, with random weights")
    add("--tiny", action="store_true", help="random weights in tiny shapes")
    add("--real", type=Path, default=ROOT.parent / "shared/data", help="the files to mirror")
    add("--work", type=Path, help="a new folder to work in (default: a temporary one)")
    add("--isolated", action="store_true", help=argparse.SUPPRESS)
    options, others = parser.parse_known_args()
    if not options.real.is_dir():
        parser.error(f"{options.real} is not a folder. Name the real datasets with --real.")
    if options.work and options.work.exists():
        parser.error(f"{options.work} exists. Name a new folder.")
    models = {name: _cached(name) for name in (MODEL, ENCODER)}  # while there is a network
    if not options.isolated:
        if shutil.which("unshare") and subprocess.run([*_NO_NETWORK, "true"]).returncode == 0:
            os.execvp("unshare", [*_NO_NETWORK, sys.executable, *sys.argv, "--isolated"])
        print("The network cannot be turned off here, so only the mirror will be.")
    work = (options.work or Path(mkdtemp(prefix="rehearsal-"))).resolve()
    faults = rehearse(work, models, options, others)
    print(*faults, f"The rehearsal {'failed' if faults else 'passed'}. It is in {work}.", sep="\n")
    return 1 if faults else 0


def _cached(name: str) -> Path:
    from icl_utils.lm.files import find_files

    (files := find_files(name)).fetch_weights()
    return Path(files.folder)


def rehearse(work: Path, models: dict[str, Path], options: Any, others: list[str]) -> list[str]:
    """What went wrong."""
    import mirror

    site, project, data = work / "mirror", work / "project", work / "data"
    data.mkdir(parents=True)
    mirror.add_hub_datasets(options.real, site)
    _copy_project(project, mirror.add_pinned(options.real, site))
    for name, folder in models.items():
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).symlink_to(folder)
    chapters = [chapter for chapter in CHAPTERS if chapter in others] or list(CHAPTERS)
    others = [*chapters, *(other for other in others if other not in chapters)]
    names = [MODEL]
    if options.full or options.tiny:
        shapes = [n for n in preset_of(options.preset, chapters[0])["models"] if n in SHAPES]
        names = [random_model(n, work / "models", models[MODEL], options.tiny) for n in shapes]
    # At full size, the preset itself picks the device and the dtype, as it will in the real job.
    small = {"device": "cpu", "dtype": "bfloat16"} | _small(chapters)
    settings = {"models": names} | ({} if options.full else small)
    arguments = ["--preset", options.preset, "--out", str(work / "out")]
    for name, value in settings.items():
        arguments += ["-p", name, value if isinstance(value, str) else json.dumps(value)]

    def icl_book(command: str, folder: Path, url: str) -> bool:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "ICL_BOOK_"))}
        own = {
            "PYTHONPATH": project,
            "HF_HUB_CACHE": work / "model cache",
            # The two commands share only the data and the models, as two machines would.
            "HF_HOME": work / command / "huggingface",
            "ICL_BOOK_CACHE": work / command / "icl-book",
            "HF_UPDATE_DOWNLOAD_COUNTS": 0,
            "HF_ENDPOINT": url,
            "ICL_BOOK_MIRROR": url,
            "no_proxy": "127.0.0.1",
        }
        start, code = monotonic(), "from icl_utils.runner.cli import main; exit(main())"
        line = [sys.executable, "-c", code, command, *others, *arguments, "--data", str(folder)]
        done = subprocess.run(line, cwd=project, env=inherited | {k: str(own[k]) for k in own})
        print(f"`icl-book {command}` took {monotonic() - start:.0f} s.", flush=True)
        return done.returncode == 0

    with mirror.serve(site) as url:
        if not icl_book("fetch", data, url):
            return ["`icl-book fetch` failed."]
    ran = icl_book("run", data.rename(work / "moved data"), url)
    faults = check(work / "out", chapters, len(names), options.preset)
    return faults if ran else ["`icl-book run` failed.", *faults]


def preset_of(name: str, chapter: str) -> dict[str, Any]:
    return yaml.safe_load((ROOT / f"parameters/{name}/{chapter}.yml").read_bytes())


def _small(chapters: list[str]) -> dict[str, Any]:
    from icl_utils.runner.presets import parameter_types

    known = {name for c in chapters for name in parameter_types(ROOT / f"notebooks/{c}.ipynb")}
    return {name: value for name, value in SMALL.items() if name in known}


def _copy_project(project: Path, pins: list[dict[str, str]]) -> None:
    """The project as shipped, but with the checksums of the MetaQA that is mirrored."""
    for folder in ("icl_utils", "notebooks", "parameters", "book"):
        shutil.copytree(ROOT / folder, project / folder)
    shutil.copy(ROOT / "_config.yml", project)
    with (project / "icl_utils/data/pinned.csv").open("w", newline="") as file:
        csv.writer(file).writerows([pins[0].keys(), *(pin.values() for pin in pins)])


def configuration(name: str, tiny: bool = False) -> Any:
    from transformers import Qwen3Config

    width, inner, layers, heads, tied = SHAPES[name]
    shrink = 64 if tiny else 1
    return Qwen3Config(
        vocab_size=49_152 if tiny else 151_936,
        hidden_size=width // shrink,
        intermediate_size=inner // shrink,
        num_hidden_layers=2 if tiny else layers,
        num_attention_heads=2 if tiny else heads,
        num_key_value_heads=1 if tiny else 8,
        head_dim=16 if tiny else 128,
        max_position_embeddings=32_768,
        tie_word_embeddings=tied,
    )


def random_model(name: str, parent: Path, tokenizer: Path, tiny: bool) -> str:
    """Save a model of this shape, with another's tokenizer so that it needs no download."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = parent / f"random-{Path(name).name}"
    print(f"Making {folder.name}", flush=True)
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(configuration(name, tiny), dtype=torch.bfloat16)
    network.save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    return str(folder)


def check(out: Path, chapters: list[str], models: int, preset: str = "gpu") -> list[str]:
    """How the output falls short of every model on every real dataset, on the fast path."""
    faults = []
    for chapter in chapters:
        results = out / "results" / chapter
        if not (results / "run.json").is_file():
            faults.append(f"{chapter} saved no results.")
            continue
        run = json.loads((results / "run.json").read_bytes())
        items = pd.read_parquet(results / "items.parquet")
        answered = items[items["model"].isin(run["models"]) & (items["status"] != "does not fit")]
        pairs = answered.groupby(["model", "dataset"]).ngroups
        wanted = len(preset_of(preset, chapter)["datasets"])
        if pairs < models * wanted:
            faults.append(f"{chapter} ran {pairs} of {models * wanted} pairs of model and dataset.")
        for name, data in run["datasets"].items():
            if data["origin"] == "sample":
                faults.append(f"{chapter} ran on {name}, which is not real data.")
        for name, model in run["models"].items():
            if model["path"] != "tree" or model["dtype"] == "float32":
                faults.append(f"{chapter} ran {name} in {model['dtype']} on `{model['path']}`.")
        if not any((out / "html").rglob(f"{chapter}.html")):
            faults.append(f"The report has no page for {chapter}.")
    return faults + ([] if (out / "html/index.html").is_file() else ["There is no report."])


if __name__ == "__main__":
    sys.exit(main())
