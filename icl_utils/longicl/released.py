"""What copies of the notebook of release 882058a call as `findings`. Add nothing here."""

from icl_utils.longicl import contrasts
from icl_utils.longicl.scores import score
from icl_utils.longicl.words import sentences
from icl_utils.report.claims import Row, claim_rows
from icl_utils.report.scores import Scores
from icl_utils.results import Results

__all__ = ["claims", "sentences"]


def claims(results: Results) -> list[Row]:
    """The tests that today's notebook states itself. A test holds the two to the same verdicts."""
    scores = contrasts.whole(Scores.of(results, ["variant", "rounds"], score, for_each="mode"))
    curves, (scattered, grouped) = scores["scattered"], contrasts.orders(scores)
    first, later = contrasts.first_gain(curves), contrasts.later_gain(curves)
    learns = [contrasts.above_chance(curves).above(0)]
    reads = [(scattered - scattered.chance).above(0)]
    return [
        *claim_rows("rounds_level_off", [first.above(0), later.below(5), (first - later).above(0)]),
        *claim_rows("longer_is_harder", [contrasts.shorter_less_longer(curves[1]).above(0)]),
        *claim_rows("discovery_defeats", [curves.on("Discovery").below(5)], learns),
        *claim_rows(
            "transformers_beat_recurrent", [contrasts.lead_over_recurrent(curves).above(0)], learns
        ),
        *claim_rows("grouping_hurts", [(scattered - grouped).above(0)], reads),
        *claim_rows("late_labels_win", [contrasts.rise(grouped).above(0)]),
    ]
