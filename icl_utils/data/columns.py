"""Which column of a table holds the texts, and which the labels."""

import re
from dataclasses import dataclass

from icl_utils.data.exports import BOOKKEEPING
from icl_utils.data.files import some
from icl_utils.data.tables import Table
from icl_utils.errors import UserError

# Headings that make a column obvious. Each group is tried before the next.
_TEXT = (
    ("text",),
    ("sentence", "content", "body", "message", "review", "comment", "utterance", "query",
     "question", "description", "document", "tweet", "input", "texts"),
)  # fmt: skip
_LABEL = (
    ("label_text", "label_name"),
    ("label",),
    ("labels", "class", "category", "intent", "sentiment", "topic", "target", "emotion", "tag",
     "output"),
    ("accept", "label.responses"),  # Prodigy's chosen options, and Argilla's
)  # fmt: skip


@dataclass(frozen=True)
class Columns:
    """The text and label columns, where the user has named them."""

    text: str | None = None
    label: str | None = None

    @property
    def headings(self) -> list[str]:
        named = [str(name) for name in (self.text, self.label) if name is not None]
        return [*named, *(heading for group in _TEXT + _LABEL for heading in group)]

    def find(self, table: Table) -> tuple[str, str]:
        label = None if self.label is None else _named(table, str(self.label), "label")
        text = None if self.text is None else _named(table, str(self.text), "text")
        label = label or _by_heading(table, _LABEL, "label", taken=text)
        text = text or _by_heading(table, _TEXT, "text", taken=label)
        text = text or _by_content(table, "text", taken=label)
        label = label or _by_content(table, "label", taken=text)
        if text == label:
            raise UserError(f"{table.name}: text_column and label_column are the same column.")
        return text, label

    def find_text(self, table: Table) -> str:
        """The text column of a table that need not have labels."""
        if self.text is not None:
            return _named(table, str(self.text), "text")
        return _by_heading(table, _TEXT, "text", None) or _by_content(table, "text", None)


def _named(table: Table, heading: str, role: str) -> str:
    found = table.named(heading)
    exact = [column for column in found if column.strip() == heading]
    if not found:
        raise UserError(
            f"{table.name} has no column {heading!r:.60}. Set {role}_column to one of "
            f"{some(table.rows)}."
        )
    return _only(table, exact or found, role)


def _by_heading(
    table: Table, groups: tuple[tuple[str, ...], ...], role: str, taken: str | None
) -> str | None:
    for group in groups:
        if found := [column for column in table.named(*group) if column != taken]:
            return _only(table, found, role)
    ends = re.compile(rf"[\s_.-]{role}\s*$", re.IGNORECASE).search  # "Ticket text", "gold_label"
    found = [column for column in table.rows if ends(column) and column != taken]
    return _only(table, found, role) if found else None


def _by_content(table: Table, role: str, taken: str | None) -> str:
    """Labels repeat; texts hardly do, and are longer than an id."""
    others = [column for column in table.rows if column != taken]
    if len(table.rows.columns) > 2:
        others = [column for column in others if column not in table.named("split")]
        others = [column for column in others if not BOOKKEEPING.search(column)]
    if len(others) == 1:
        return others[0]
    found = []
    for column in others:
        cells = table.rows[column][table.rows[column] != ""]
        distinct = cells.nunique()
        if role == "label":
            fits = 2 <= distinct <= len(cells) / 2
        else:
            prose = cells.head(200).str.contains(r"[^\W\d]\W? +\w|[^\0-\u0dff]{2}").mean() > 0.5
            fits = distinct > len(table.rows) / 2 and prose
        if fits:
            found.append(column)
    if not found:
        raise UserError(
            f"{table.name} has no obvious {role} column among {some(table.rows)}. "
            f"Add one headed '{role}', or name it with {role}_column."
        )
    return _only(table, found, role)


def _only(table: Table, found: list[str], role: str) -> str:
    if len(found) == 1:
        return found[0]
    headings = [column.strip() for column in found]
    if len(set(headings)) == 1:
        raise UserError(f"{table.name} has two columns headed {headings[0]!r:.60}. Rename one.")
    raise UserError(
        f"{table.name}: the {role} could be in any of the columns {some(headings)}. Name one, "
        f"as in {{path: {table.name}, {role}_column: {headings[0]:.60}}}."
    )
