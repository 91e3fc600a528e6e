"""Compare models, wordings and examples on a task, and label new texts with the best."""

from icl_utils.compare.experiment import Comparison, read
from icl_utils.compare.files import label_file
from icl_utils.compare.labeller import Labeller, load_labeller
from icl_utils.compare.ranking import METRICS, prompt_leads, rank

__all__ = [
    "METRICS",
    "Comparison",
    "Labeller",
    "label_file",
    "load_labeller",
    "prompt_leads",
    "rank",
    "read",
]
