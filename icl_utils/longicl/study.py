"""What the chapter's parameters ask for on one dataset."""

from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict, PositiveInt, with_config
from typing_extensions import TypedDict

from icl_utils.data import Dataset
from icl_utils.evidence.rows import CALIBRATED, MIN_BATCH
from icl_utils.longicl.answers import Mode
from icl_utils.longicl.benchmark import SCATTERED, Benchmark, Trial, Variant, conditions


@with_config(ConfigDict(extra="forbid"))
class Changes(TypedDict, total=False):
    """The parameters that can differ for one dataset."""

    least_repeats: PositiveInt  # so that raising `repeats` still raises every dataset's
    rounds: list[PositiveInt]
    modes: list[Mode]
    variants: list[Variant]


class Study:
    def __init__(self, data: Dataset, p: Any) -> None:
        own = {"rounds": p.rounds, "modes": p.modes, "variants": p.variants}
        self._changes = p.per_dataset.get(data.known_as or data.name, {})
        own |= self._changes
        self.repeats: int = max(p.repeats, own.get("least_repeats", 1))
        self.conditions = conditions(
            own["rounds"], own["variants"], p.variant_rounds, p.grouped_rounds
        )
        self._variant_modes: list[str] = p.variant_modes if own["variants"] else []
        self._modes: list[str] = list(dict.fromkeys(own["modes"] + self._variant_modes))
        self.benchmark = Benchmark(
            data,
            p.test_size,
            seed=p.seed,
            instruction=p.instruction,
            max_examples=p.max_examples,
            retrieved_examples=p.retrieved_examples,
        )

    def trials(self, repeat: int) -> Iterator[Trial]:
        return self.benchmark.trials(self.conditions, repeat)

    def modes(self, trial: Trial) -> list[str]:
        return self._modes if trial.variant == SCATTERED else self._variant_modes

    def notices(self) -> list[str]:
        notices = self.benchmark.notices(max((n for _, n in self.conditions), default=0) or 1)
        if CALIBRATED in self._modes and self.benchmark.test_size < MIN_BATCH:
            notices.append(f"The calibrated mode needs a `test_size` of {MIN_BATCH} or more.")
        if self._changes:
            changes = "; ".join(f"{name} = {value}" for name, value in self._changes.items())
            notices.append(f"`per_dataset` sets, for this dataset: {changes}.")
        return notices
