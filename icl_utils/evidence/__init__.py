"""From item rows to scores, intervals and verdicts. This knows no study, and draws nothing."""

from icl_utils.evidence.metrics import Mean

__all__ = ["Mean"]
