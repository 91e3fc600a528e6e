"""KB-BINDER: question answering over a knowledge base, from a few examples."""

from icl_utils.kbqa.asking import ask
from icl_utils.kbqa.backends import QueryFailed
from icl_utils.kbqa.benchmarks import load_benchmark
from icl_utils.kbqa.binder import Limits
from icl_utils.kbqa.conventions import Conventions
from icl_utils.kbqa.kb import open_kb

__all__ = ["Conventions", "Limits", "QueryFailed", "ask", "load_benchmark", "open_kb"]
