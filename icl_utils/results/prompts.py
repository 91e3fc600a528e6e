"""Prompts as chains of parts, so that a demonstration is stored once however often it is shown."""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import groupby
from typing import Any

import pandas as pd

# By id: the id of the part before ("" for none), and this part's own text.
Parts = dict[str, tuple[str, str]]

SHORTEST = 100  # characters; less is not worth an id, and may be the name of a condition


def columns(items: pd.DataFrame) -> list[str]:
    return [c for c in items if c == "prompt" or str(c).endswith("_prompt")]


def stored(rows: pd.DataFrame, parts: Parts) -> pd.DataFrame:
    """The rows with an id in place of each long prompt, whose text is added to `parts`."""
    ids = {}
    for column in columns(rows):
        texts = [
            str(v) if isinstance(v, str) and len(v) >= SHORTEST else None for v in rows[column]
        ]
        known = dict(_divided(sorted(set(filter(None, texts))), parts))
        ids[column] = [known[t] if t else v for t, v in zip(texts, rows[column], strict=True)]
    return rows.assign(**ids)


def rebuilt(prompt: str, parts: Parts) -> str:
    """The text that an id stands for. Any other text stands for itself."""
    if prompt not in parts:
        return prompt
    return "".join(parts[name][1] for name in reversed(list(chain(prompt, parts))))


def chain(prompt: Any, parts: Mapping[str, tuple[str, str]]) -> Iterator[str]:
    """The ids of a prompt's parts, from the last to the first."""
    for _ in parts:  # no chain is longer, unless a damaged file made it a ring
        if not isinstance(prompt, str) or prompt not in parts:
            return
        yield prompt
        prompt = parts[prompt][0]


def as_table(parts: Parts) -> pd.DataFrame:
    rows = [(name, *part) for name, part in parts.items()]
    return pd.DataFrame(rows, columns=["id", "follows", "text"], dtype=str)


def from_table(table: pd.DataFrame) -> Parts:
    return dict(zip(table["id"], zip(table["follows"], table["text"], strict=True), strict=True))


def _divided(texts: list[str], parts: Parts) -> Iterable[tuple[str, str]]:
    """Each of these sorted, distinct texts with its id. They divide where they stop agreeing."""
    groups = [(texts, "", 0)] if texts else []
    while groups:
        group, before, start = groups.pop()
        if len(group) == 1:
            yield group[0], _added(before, group[0][start:], parts)
            continue
        agreed = _shared_length(group[0], group[-1])
        # Ending at a line's end gives the same part whichever queries follow it.
        end = group[0].rfind("\n", start, agreed) + 1
        end = end if end and agreed - end < SHORTEST else agreed
        if end - start >= SHORTEST:
            before, start = _added(before, group[0][start:end], parts), end
        for _, branch in groupby(group, key=lambda text: text[agreed : agreed + 1]):
            groups.append((list(branch), before, start))


def _added(before: str, text: str, parts: Parts) -> str:
    if not text:
        return before
    name = "#" + sha256(f"{before}\0{text}".encode()).hexdigest()[:16]
    parts[name] = before, text
    return name


def _shared_length(a: str, b: str) -> int:
    """As os.path.commonprefix, which is too slow on long texts: it steps through them in Python."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low
