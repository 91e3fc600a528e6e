"""LongICLBench (Li 2024, chapter 4): long demonstrations with many labels."""

from icl_utils.longicl.answers import NEEDS, Mode, baselines, evaluate
from icl_utils.longicl.benchmark import Benchmark, Trial, Variant, conditions

__all__ = ["NEEDS", "Benchmark", "Mode", "Trial", "Variant", "baselines", "conditions", "evaluate"]
