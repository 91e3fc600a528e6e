"""Make icl_utils/hypotheses/words/wordnet.tsv.xz from the `dict` folder of WordNet 3.0.

    python scripts/extract_wordnet.py WordNet-3.0/dict

A line of the extract is a synset, in five fields: its words, then the line numbers of similar,
opposite, broader and narrower synsets. Glosses, names and synsets of phrases alone are left out.
"""

import lzma
import re
import sys
from collections.abc import Iterator
from pathlib import Path

EXTRACT = Path(__file__).parents[1] / "icl_utils/hypotheses/words/wordnet.tsv.xz"
FILES = {"n": "data.noun", "v": "data.verb", "a": "data.adj", "r": "data.adv"}
# WordNet's pointer symbols: similar to; antonym; hypernym; hyponym and member of a topic.
FIELDS = [{"&"}, {"!"}, {"@"}, {"~", "-c"}]


def synsets(folder: Path) -> Iterator[tuple[str, list[str], list[tuple[str, str]]]]:
    """Each synset's id, words and (symbol, target id) pointers. The format is wndb(5WN)."""
    for part, name in FILES.items():
        for line in (folder / name).read_text().splitlines():
            if line.startswith(" "):  # the licence
                continue
            offset, _, _, count, *rest = line.split("|")[0].split()
            end = 2 * int(count, 16)
            words = [re.sub(r"\(\w+\)$", "", word) for word in rest[:end:2]]
            starts = range(end + 1, end + 1 + 4 * int(rest[end]), 4)
            pointers = [(rest[i], rest[i + 2] + rest[i + 1]) for i in starts]
            yield part + offset, [word for word in words if word == word.lower()], pointers


def main(folder: Path) -> None:
    kept = [synset for synset in synsets(folder) if any(word.isalpha() for word in synset[1])]
    numbers = {key: str(number) for number, (key, _, _) in enumerate(kept)}
    with lzma.open(EXTRACT, "wt", encoding="ascii", newline="\n", preset=9) as file:
        for _, words, pointers in kept:
            links = [
                dict.fromkeys(numbers[to] for kind, to in pointers if kind in f and to in numbers)
                for f in FIELDS
            ]
            print(" ".join(words), *map(" ".join, links), sep="\t", file=file)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
