"""Published datasets and users' files, read into a few plain records."""

from icl_utils.data.downloads import Unavailable, pinned_folder
from icl_utils.data.load import load_dataset
from icl_utils.data.pairs import load_pairs
from icl_utils.data.records import Dataset, Example, Passage

__all__ = [
    "Dataset",
    "Example",
    "Passage",
    "Unavailable",
    "load_dataset",
    "load_pairs",
    "pinned_folder",
]
