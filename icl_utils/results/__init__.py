"""A run's files, their format and its upgrades."""

from icl_utils.results.files import find_results, read_results, write_results
from icl_utils.results.record import Results

__all__ = ["Results", "find_results", "read_results", "write_results"]
