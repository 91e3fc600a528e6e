"""What labelling and survey tools add to a table of texts and labels."""

import re
from collections import Counter, defaultdict
from typing import Any

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++"""
_LIST = re.compile(rf"""(?:\[|[({{](?=['"]))(?:\s*+(?:{_ITEM})\s*+,?)*+[\])}}]""")
_CHOICES = re.compile(r"""\{\s*["']choices["']\s*:\s*(\[.*\])\s*\}""", re.DOTALL)
# Columns by which a tool says who labelled a row, and how that went. They recur as labels do.
BOOKKEEPING = re.compile(
    r"(?i)^_|annotat|worker|(?:updated|created|completed).?(?:by|at)|lead.time|\.(?:users|status)$"
)
# Prodigy's and Mechanical Turk's columns of verdicts: those that keep a row, and those that do not.
VERDICTS = {
    "answer": ({"accept"}, {"reject", "ignore"}),
    "assignmentstatus": ({"approved", "submitted"}, {"rejected"}),
}


def with_choices(record: Any) -> Any:
    """A Label Studio task gains, for each question, what most of its annotators chose."""
    notes = isinstance(record, dict) and record.get("annotations", record.get("completions"))
    if not (isinstance(notes, list) and isinstance(record.get("data"), dict)):
        return record
    votes: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for note in notes:
        counts = isinstance(note, dict) and not note.get("was_cancelled")
        for result in (counts and note.get("result")) or ():
            match result:
                case {"value": {"choices": [*chosen]}}:
                    votes[result.get("from_name", "chosen")][tuple(sorted(map(str, chosen)))] += 1
    found = {"id": record.get("id"), "data": record["data"]}
    for question, counted in votes.items():
        ((answer, count),) = counted.most_common(1)
        found[f"{question}.label"] = answer if 2 * count > counted.total() else None
    return found


def listed(cells: list[str]) -> dict[str, list[str]]:
    """The labels in each cell that spells a list of them, as programs and tools write one."""
    if all(re.fullmatch(r"\[\d+, ?\d+[])]|", cell) for cell in cells):  # ranges
        return {}
    found, alone = {}, {cell.rstrip(";").casefold() for cell in cells}
    for cell in cells:
        inner = choices[1] if (choices := _CHOICES.fullmatch(cell)) else cell
        if _LIST.fullmatch(inner):
            found[cell] = [item.strip("'\"") for item in re.findall(_ITEM, inner)]
            continue
        # These marks also stand inside names, as in C#, so the parts must be labels themselves.
        for mark, enough in ((r"(?<=\S)#(?=\w)", any), (r"\s*[,;|]\s*", all)):
            parts = re.split(mark, cell.rstrip(";"))
            if len(parts) > 1 and enough(part.casefold() in alone for part in parts):
                found[cell] = parts
    return found


def more_headings(rows: list[list[str]]) -> int:
    """How many of the rows below a header continue it, as Qualtrics' and SurveyMonkey's do."""
    for count, row in enumerate(rows[:2], start=1):
        if any(cell.startswith('{"ImportId"') or cell == "Open-Ended Response" for cell in row):
            return count
    return 0
