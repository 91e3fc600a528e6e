"""Several runs as one."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from icl_utils.errors import UserError
from icl_utils.results.files import find_results, read_results
from icl_utils.results.record import Results


def open_results(outs: Sequence[str], chapter: str) -> Results:
    found = [find_results(Path(out).expanduser(), chapter) for out in outs]
    if not any(found):
        raise UserError(f"`saved_results` has no results of {chapter}. Run the chapter first.")
    return merge_results([read_results(folder) for folder in found if folder])


def merge_results(parts: Sequence[Results]) -> Results:
    """Several runs' items and notes as one, under short names that keep the runs apart."""
    merged, frames = Results(parts[0].chapter), []
    names = {name for part in parts for name in part.models}
    taken: set[tuple[str, str]] = set()
    for number, part in enumerate(parts, 1):
        datasets = {} if part.datasets else {"": ""}  # a chapter may have none
        for name, data in part.datasets.items():
            same = merged.datasets.get(name, data).get("fingerprint") == data.get("fingerprint")
            datasets[name] = name if same else f"{name} (run {number})"
            merged.datasets.setdefault(datasets[name], data | {"name": datasets[name]})
        models = {}
        for name, model in part.models.items():
            short = _shortest(name, names)
            same = merged.models.get(short, model).get("revision") == model.get("revision")
            if not same or any((short, dataset) in taken for dataset in datasets.values()):
                short = f"{short} (run {number})"
            models[name] = short
            merged.models.setdefault(short, model)
            taken |= {(short, dataset) for dataset in datasets.values()}
        items = part.items
        frames.append(
            items.assign(model=items.model.map(models), dataset=items.dataset.map(datasets))
        )
        merged.runs += part.runs
        merged.prompts |= part.prompts
        merged.failed |= {models.get(name, name): cause for name, cause in part.failed.items()}
        merged.unavailable += [name for name in part.unavailable if name not in merged.unavailable]
        merged.noted += [
            note | {"model": models[note["model"]], "dataset": datasets[note["dataset"]]}
            for note in part.noted
        ]
    merged.items = pd.concat([f for f in frames if len(f)] or frames, ignore_index=True)
    return merged


def _shortest(name: str, names: set[str]) -> str:
    """The fewest last parts of a hub id or path that no other name ends with."""
    parts, others = Path(name).parts, [Path(other).parts for other in names - {name}]
    for count in range(1, len(parts)):
        if all(other[-count:] != parts[-count:] for other in others):
            return "/".join(parts[-count:])
    return name
