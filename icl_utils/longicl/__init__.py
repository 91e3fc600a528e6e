"""LongICLBench (Li 2024, chapter 4): long demonstrations with many labels."""

from icl_utils.longicl.answers import NEEDS, Mode, baselines, evaluate
from icl_utils.longicl.benchmark import Benchmark, Trial, Variant, conditions
from icl_utils.longicl.scores import score, summary
from icl_utils.longicl.study import Changes, Study

__all__ = [
    "NEEDS",
    "Benchmark",
    "Changes",
    "Mode",
    "Study",
    "Trial",
    "Variant",
    "baselines",
    "conditions",
    "evaluate",
    "score",
    "summary",
]
