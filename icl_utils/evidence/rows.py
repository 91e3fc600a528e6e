"""The one schema of item rows. Any column beyond these is a condition, or a detail to keep.

model, dataset, experiment, repeat    set by the runner
demonstration, item                   what was shown and asked; rows that share them pair up
gold, prediction, status              the outcome, where there is a right answer
method                                how the prediction was reached: "raw" unless a row says
calibrated                            the prediction after batch calibration, if there is one
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.errors import UserError

OK, INVALID, DOES_NOT_FIT = "ok", "invalid", "does not fit"
UNASKED = [DOES_NOT_FIT, "refused", "server error"]  # never scored, whatever a row holds
RAW, CALIBRATED, AUROC, TRAINED = "raw", "calibrated", "AUROC", "trained"
FIRST_TOKEN, GENERATED = "first token", "generated"
SCHEMA = ["model", "dataset", "repeat", "demonstration", "item", "gold", "prediction"]
SCHEMA += ["status", "method", "calibrated", "scores"]
MIN_BATCH = 16  # distinct queries, for a label's mean score to show the model's bias


def as_table(rows: pd.DataFrame | Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """What an experiment yielded, with the columns that it may leave out."""
    try:
        table = _table([rows] if isinstance(rows, Mapping) else rows)
    except (ValueError, TypeError):
        table = pd.DataFrame([[rows]])
    if not len(table):
        return table
    if "item" not in table:
        raise UserError(
            "An experiment yielded rows with no `item`. Yield a dict, a list of dicts or a "
            "DataFrame, with an `item`, any conditions, and what was measured."
        )
    unread = table["prediction"].isna() if "prediction" in table else pd.Series(False, table.index)
    status = unread.map({True: INVALID, False: OK})
    return table.assign(status=status.mask(pd.notna(given := table.get("status", status)), given))


def _table(rows: Any) -> pd.DataFrame:
    if not (isinstance(rows, list) and rows and all(map(_has_prompt, rows))):
        return pd.DataFrame(rows)
    # pandas would copy each prompt, with its whole demonstration, into a column of strings.
    prompts = pd.Series([row["prompt"] for row in rows], dtype=object)
    return pd.DataFrame([row | {"prompt": None} for row in rows]).assign(prompt=prompts)


def _has_prompt(row: Any) -> bool:
    return isinstance(row, dict) and "prompt" in row


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Where numbers meet text, in one column or as answer and gold, all of it becomes text."""
    items = pd.concat(tables, ignore_index=True)
    answers = [name for name in ("gold", "prediction", CALIBRATED) if name in items]
    for names in [answers, *([name] for name in items.columns[items.dtypes == "object"])]:
        kinds = {issubclass(k, str) for n in names for k in set(map(type, items[n].dropna()))}
        for name in names if len(kinds) > 1 else ():
            items[name] = items[name].map(lambda value: str(plain(value)), na_action="ignore")
    return items


def plain(value: Any) -> Any:
    """A column of whole numbers turns float wherever other rows lack it."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def complete(items: pd.DataFrame, *more: str) -> pd.DataFrame:
    """With every column of the schema and of `more`, also where no row has it."""
    items = items.reindex(columns=list(dict.fromkeys([*items, *SCHEMA, *more])))
    return items.assign(
        method=items["method"].astype(object).fillna(RAW),
        repeat=items["repeat"].where(items["repeat"].notna(), items["demonstration"]),
    )


def matching(items: pd.DataFrame, conditions: Mapping[str, Any]) -> pd.DataFrame:
    """The rows with these values. A list allows any of its own, and None asks for no value."""
    kept = pd.Series(True, index=items.index)
    for name, wanted in conditions.items():
        options = wanted if isinstance(wanted, list | tuple | set | range) else [wanted]
        kept &= items[name].isna() if wanted is None else items[name].isin(list(options))
    return items[kept]


def answered(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that count towards a score. An invalid answer is wrong; no answer is left out."""
    given = np.where(rows["status"].to_numpy() == INVALID, "", rows["prediction"].to_numpy(object))
    rows = rows.assign(prediction=pd.Series(given, rows.index, dtype=object))
    return (
        rows
        if (counted := pd.notna(given) & rows["gold"].notna().to_numpy()).all()
        else rows[counted]
    )


def statuses(rows: pd.DataFrame) -> dict[str, int]:
    """The counts that stand beside a score."""
    counts = {DOES_NOT_FIT: 0, INVALID: 0} | dict(Counter(rows["status"].dropna()).most_common())
    others = {status.replace(" ", "_"): int(n) for status, n in counts.items() if status != OK}
    return {"asked": len(rows)} | others


def refuse_twins(items: pd.DataFrame, by: list[str]) -> None:
    """One item must not count twice in a score because two experiments both asked it."""
    if "experiment" not in items or items["experiment"].nunique() < 2:
        return
    keys = list(dict.fromkeys(["model", "dataset", *by, "repeat", "demonstration", "item"]))
    asked = items.dropna(subset=by)[[*keys, "experiment"]].drop_duplicates()
    if len(twins := asked[asked.duplicated(keys, keep=False)]):
        first, second = twins["experiment"].unique()[:2]
        raise UserError(
            f"`{first}` and `{second}` ask the same items under the same {', '.join(by)}, so each "
            f"would count twice. Add to `by` a column that tells them apart, keep one with "
            f"experiment={second!r}, or drop one with chapter.forget({first!r})."
        )
