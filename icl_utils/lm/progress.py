"""One progress bar at a time: a call's own, or a note on the bar of the loop around it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from tqdm import tqdm

_FORMAT = "{desc} {percentage:3.0f}% |{bar:16}| {elapsed}, {remaining} left{postfix}"
_bars: list[tqdm] = []


@contextmanager
def loop_bar(total: int, title: str, sampled: bool = False) -> Iterator[tqdm]:
    """A bar for a loop of model calls, which then report on it. A sampled loop may end early."""
    look = {"bar_format": "{desc}: {n} counted", "delay": 2} if sampled else {"bar_format": _FORMAT}
    with tqdm(
        total=total, desc=title, smoothing=0, disable=bool(_bars) or not total, **look
    ) as bar:
        _bars.append(bar)
        try:
            yield bar
        finally:
            _bars.remove(bar)


@contextmanager
def call_bar(total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances by so many units. `total` may be an estimate."""
    start = shown = monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, shown
        done += count
        if not _bars:
            own.update(min(done, total) - own.n)
        elif monotonic() - shown > 2:
            shown = monotonic()
            left = tqdm.format_interval(max(total - done, 0) * (shown - start) / max(done, 1))
            _bars[0].set_postfix_str(f"this step: {done:,} {unit}, {left} left")

    with tqdm(total=total, desc=unit, bar_format=_FORMAT, delay=5, disable=bool(_bars)) as own:
        yield advance
    if _bars:
        _bars[0].set_postfix_str("", refresh=False)
