"""What earlier files of format 1 lack, worked out from what they have."""

import re

import pandas as pd

from icl_utils.results.record import Results

_VARIANTS = {"gold drafts": "gold", "nearest exemplar": "nearest", "path ranking (ours)": "paths"}


def upgraded(results: Results) -> Results:
    for name, data in results.datasets.items():
        data.setdefault(
            "known_as", name if data.get("origin") in ("published", "stand-in") else None
        )
        notices = " ".join(data.get("notices", ()))
        if said := re.search(r"Texts are from the column (['\"])(.*?)\1", notices):
            data.setdefault("text_column", said[2])
    if "mapping" in results.items and "mapping_words" not in results.items:
        names = results.items["mapping"]
        words = {
            name: re.findall(r" → (.*?)(?=, (?:(?!, ).)* → |$)", str(name))
            for name in names.dropna().unique()
        }
        if any(words.values()):
            results.items = results.items.assign(mapping_words=names.map(words))
    if {"main", "drafts", "stage"} <= set(results.items) and "variant" not in results.items:
        results.items = _with_binder_keys(results.items)
    return results


def _with_binder_keys(items: pd.DataFrame) -> pd.DataFrame:
    """KB-BINDER's rows had only the method's name to say what they were."""
    drawn = items["method"].str.endswith("-R").map({True: "retrieved", False: "random"})
    swept = ~items["main"].eq(True) & items["drafts"].eq(1)
    return items.assign(
        variant=items["method"].map(_VARIANTS).fillna(drawn),
        protocol=swept.map({True: "sweep", False: "main"}),
        has_form=items["gold"].ne(""),
    )
