"""The three hypotheses of Li, Hou, Sachan and Cotterell (2024): tasks, maps and learners."""

from icl_utils.hypotheses.answers import icl, worked_example
from icl_utils.hypotheses.learners import full_regression, linear, logistic_regression
from icl_utils.hypotheses.prompt_maps import merging, permutation
from icl_utils.hypotheses.response_maps import (
    altered_labels,
    flipped,
    natural_words,
    random_map,
    synonym_orders,
)
from icl_utils.hypotheses.sampling import ONCE, Protocol, mappings_of
from icl_utils.hypotheses.tasks import PromptMap, ResponseMap, Task, tau

__all__ = [
    "ONCE",
    "PromptMap",
    "Protocol",
    "ResponseMap",
    "Task",
    "altered_labels",
    "flipped",
    "full_regression",
    "icl",
    "linear",
    "logistic_regression",
    "mappings_of",
    "merging",
    "natural_words",
    "permutation",
    "random_map",
    "synonym_orders",
    "tau",
    "worked_example",
]
