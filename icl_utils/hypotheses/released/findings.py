from collections.abc import Iterator, Sequence

import pandas as pd

from icl_utils.hypotheses import tables
from icl_utils.hypotheses.released.scores import HIGHER_ORDER, ICL, LINEAR, Curves, MappingScores
from icl_utils.hypotheses.tables import scores
from icl_utils.results import Results

__all__ = ["scores"]


def show_example(results: Results, name: str, title: str) -> None:
    tables.show_example(results.notes(name), title)


def trouble(results: Results) -> str:
    return tables.trouble(results.items)


def one_label(results: Results, setting: str) -> str:
    return tables.one_label(results.items, setting)


def rates(results: Results) -> Iterator[str]:
    return tables.rates(results.items)


def word_lists(results: Results, name: str) -> pd.DataFrame:
    return tables.word_lists(results.notes(name))


def at_longest(curves: Curves, *settings: str) -> list[str]:
    return curves.panels[list(settings)].pooled().last().sentences()


def examples_needed(curves: Curves) -> pd.DataFrame:
    return tables.examples_needed(curves.panels["ordinary"])


def against_regression(curves: Curves) -> pd.DataFrame:
    return tables.against_regression(curves.panels)


def linear_and_icl(mappings: Sequence[MappingScores]) -> pd.DataFrame:
    return tables.over_mappings(mappings[0].settings[[LINEAR, ICL]])


def natural_and_random(mappings: Sequence[MappingScores]) -> pd.DataFrame:
    return tables.over_mappings(mappings[0].kinds, mappings[0].kinds["random"])


def correlations(mappings: Sequence[MappingScores], of: str) -> pd.DataFrame:
    if of == HIGHER_ORDER:
        return tables.correlations(mappings[0].orders)
    return tables.correlations(mappings[0].of(of), mappings[0].of(ICL), quoted=of == LINEAR)


def over_mappings(mappings: Sequence[MappingScores]) -> Iterator[str]:
    return tables.on_hardest_labels(mappings[0].kinds, "random")


def at_ceiling(mappings: Sequence[MappingScores]) -> str:
    return tables.at_ceiling(mappings[0].of(ICL))
