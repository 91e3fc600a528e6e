"""A user's own questions: a table of `question` with `answers`, `logical_form` or both."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from icl_utils.data.files import read_text
from icl_utils.data.tables import Table, frame_table, read_table
from icl_utils.errors import UserError
from icl_utils.kbqa.forms.parsing import MalformedForm
from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import Entity, Form, entities, relations
from icl_utils.kbqa.graph.files import plain
from icl_utils.kbqa.graph.names import name_key
from icl_utils.kbqa.method.finding import FormFinder, GoldAnswers, best_exclusion
from icl_utils.kbqa.method.kb import KnowledgeBase
from icl_utils.kbqa.method.questions import MAX_QUESTION, Question
from icl_utils.kbqa.method.topics import mask

QuestionTable: TypeAlias = str | Path | pd.DataFrame | Iterable[Mapping[str, Any] | Sequence[Any]]
_QUESTION = ("question", "questions")
_FORM = ("logical_form", "logical_forms", "form", "s_expression")
_ANSWERS = ("answers", "answer")
_DEFUSED = re.compile(r"^'(?='*[=+\-@])")  # our CSV files, and Excel, so mark what is no formula
_HEADER_OF_MANY = r"(?i)^\W*questions?\W*[,;|\t]|[,;|\t]\W*questions?\W*(?:[,;|\t]|$)"
_LISTED_ROWS = 10


@dataclass(frozen=True)
class Examples:
    """Questions with the forms that were given or found. A form is None where none fits."""

    questions: list[Question]
    exclude_topic: Exclusion
    rivals: Mapping[str, tuple[Form, ...]]  # the forms that are as good, by question id
    notices: list[str]
    others: Mapping[str, tuple[Form, ...]]  # every other form that fits

    def settled(self, kb: KnowledgeBase, merits: Callable[[str, list[Form]], Any]) -> "Examples":
        """Each question takes the form that suits its wording: a rival, or a far better fit."""
        questions, rivals = list(self.questions), dict(self.rivals)
        for i, q in enumerate(questions):
            if q.form and (others := self.others.get(q.id)):
                close, forms = [q.form, *rivals.get(q.id, ())], [q.form, *others]
                longer = [max(0, len(relations(f)) - len(relations(q.form))) for f in forms]
                costs = [
                    (f not in close) * (1 + 1.5 * n) for f, n in zip(forms, longer, strict=True)
                ]
                best = forms[(merits(mask(q), forms) - costs).argmax()]
                questions[i] = _with_form(q, best, kb)
                rivals[q.id] = tuple(form for form in close if form != best)
        return replace(self, questions=questions, rivals={i: r for i, r in rivals.items() if r})

    def table(self) -> pd.DataFrame:
        """To be saved, corrected and read again."""

        def row(question: Question) -> dict[str, str]:
            rivals = " or ".join(map(str, self.rivals.get(question.id, ())))
            note = f"as good: {rivals}" if rivals else ""
            return {
                "question": question.text,
                "answers": answer_cell(sorted(question.answers[0] if question.answers else ())),
                "logical_form": str(question.form or ""),
                "note": note if question.form else "no form returns these answers",
            }

        return pd.DataFrame(map(row, self.questions))


def read_questions(
    source: QuestionTable, kb: KnowledgeBase, encoding: str | None = None, *, bare: bool = False
) -> tuple[list[Question], list[str]]:
    """The questions as given, and notices. Unless `bare`, each needs answers or a form."""
    table = (bare and _one_a_line(source, encoding)) or _table(source, encoding)
    text_column = _column(table, _QUESTION)
    form_column, answer_column = _column(table, _FORM), _column(table, _ANSWERS)
    if not text_column or not (bare or form_column or answer_column):
        wanted = "'answers' or 'logical_form'" if text_column else "'question'"
        raise UserError(
            f"{table.name} needs a column called {wanted}, and has "
            f"{', '.join(map(repr, list(table.rows)[:8]))}. Put that name in its header row."
        )
    questions = []
    for number, row in zip(table.rows.index, table.rows.to_dict("records"), strict=True):
        row = {column: _DEFUSED.sub("", cell) for column, cell in row.items()}
        where, text = f"{table.name}, row {number}", " ".join(plain(row[text_column]).split())
        answers = _answers(plain(row.get(answer_column, "")), kb)
        form = _form(row[form_column], kb, where) if row.get(form_column) else None
        if not text or not (bare or form or answers):
            raise UserError(
                f"{where}: give both a question and its answers or logical form, or drop the row."
            )
        if len(text) > MAX_QUESTION and not (bare or form):
            raise UserError(f"{where}: a question may have {MAX_QUESTION:,} characters at most.")
        question = Question(str(number), text, None, (answers,) if answers else ())
        questions.append(_with_form(question, form, kb))
    return questions, table.notices


def with_forms(
    questions: list[Question], kb: KnowledgeBase, what: str, exclude_topic: Exclusion | None = None
) -> Examples:
    """Find the forms that were not given. `what` names the questions in the notices."""
    rule = exclude_topic or best_exclusion(kb, questions)
    bare = [question for question in questions if not question.form]
    found = dict(zip((q.id for q in bare), FormFinder(kb, rule).find(bare), strict=True))
    rivals = {id: finding.rivals for id, finding in found.items() if finding.rivals}
    none = [id for id, finding in found.items() if not finding.form]
    notices = [
        f"{what}: {text} for {len(ids):,} of {len(questions):,} questions ({rows(ids)}){then}."
        for ids, text, then in (
            (none, "no logical form returns the answers", ""),
            (list(rivals), "several logical forms are as good", "; the likeliest is used"),
        )
        if ids
    ]
    completed = [q if q.form else _with_form(q, found[q.id].form, kb) for q in questions]
    return Examples(completed, rule, rivals, notices, {i: f.others for i, f in found.items()})


def without(examples: list[Question], test: Sequence[Question]) -> tuple[list[Question], list[str]]:
    """The examples that are no test question, and a notice of those that are."""
    asked = {name_key(question.text) for question in test}
    kept = [example for example in examples if name_key(example.text) not in asked]
    dropped = [example.id for example in examples if name_key(example.text) in asked]
    notice = f"Dropped from the examples, being test questions too: {rows(dropped)}."
    return kept, [notice] * bool(dropped)


def rows(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _LISTED_ROWS:,} more" if len(ids) > _LISTED_ROWS else ""
    return f"row {', '.join(ids[:_LISTED_ROWS])}{more}"


def with_gold_answers(
    question: Question, kb: KnowledgeBase, exclude_topic: Exclusion = "answers"
) -> Question:
    """Its answers as ids: those given by name, or else what its form returns."""
    found = frozenset(kb.execute(question.form, exclude_topic) if question.form else ())
    if not question.answers or (gold := GoldAnswers(kb, question.answers[0])).are(found):
        return replace(question, answers=(found,))
    ids = {name: id for id, name in kb.labels(found).items()}
    meant = (ids.get(text) or [*gold.ids(text), text][0] for text in gold.texts)
    return replace(question, answers=(frozenset(meant),))


def answer_cell(answers: Sequence[str]) -> str:
    """Answers in one cell, so that they are read back as they are."""
    ambiguous = any("|" in answer or answer.startswith("[") for answer in answers)
    return json.dumps(list(answers), ensure_ascii=False) if ambiguous else "|".join(answers)


def _one_a_line(source: QuestionTable, encoding: str | None) -> Table | None:
    """A text file of questions alone. Their commas divide nothing, so it is no table."""
    if not isinstance(source, str | Path) or Path(source).suffix.lower() not in (".txt", ".csv"):
        return None
    lines = pd.Series(read_text(source, encoding).split("\n")).str.strip()
    lines = lines.set_axis(lines.index + 1).loc[lambda line: line != ""]
    if lines.empty or lines[:6].str.contains(_HEADER_OF_MANY).any():
        return None
    quoted = lines.str.fullmatch(r'"(?:[^"]|"")*"')
    lines = lines.mask(quoted, lines.str[1:-1].str.replace('""', '"'))
    headings = lines.index[lines.str.lower().isin(_QUESTION)]
    if len(headings) == 0 and Path(source).suffix.lower() == ".csv":
        return None
    body = lines.drop(headings).loc[min(headings, default=0) :]
    return Table(Path(source).name, body.to_frame("question")) if len(body) else None


def _table(source: QuestionTable, encoding: str | None) -> Table:
    if isinstance(source, str | Path):
        return read_table(Path(source).expanduser(), _QUESTION + _FORM + _ANSWERS, encoding)
    frame = source if isinstance(source, pd.DataFrame) else pd.DataFrame(map(_record, source))
    listed = frame.map(lambda cell: sorted(cell) if isinstance(cell, set | frozenset) else cell)
    return frame_table(listed, "The list of examples")


def _record(example: Any) -> dict[str, Any]:
    match example:
        case Mapping():
            return dict(example)
        case (question, answers):
            return {"question": question, "answers": answers}
    raise UserError(
        "An example is a pair of a question and its answers, or a mapping with those keys, "
        f"not {repr(example)[:80]}."
    )


def _column(table: Table, headings: tuple[str, ...]) -> str:
    found = table.named(*headings[:2]) or table.named(*headings)
    if len(found) > 1:
        raise UserError(f"{table.name} has {len(found)} columns called {headings[0]!r}. Keep one.")
    return found[0] if found else ""


def _form(text: str, kb: KnowledgeBase, where: str) -> Form:
    try:
        form = kb.parse(plain(text))
    except MalformedForm as error:
        raise UserError(f"{where}: {error}") from None
    if unknown := [id for id in relations(form) if id not in kb.relations]:
        near = kb.relation_index.top(unknown[0], "", 3) or kb.relations[:3]
        raise UserError(
            f"{where}: the graph has no relation {unknown[0]!r}. It has {', '.join(near)}."
        )
    return form


def _answers(cell: str, kb: KnowledgeBase) -> frozenset[str]:
    """A list as JSON or Python writes it, or answers with | between them."""
    listed: Any = cell.split("|")
    for parse in (ast.literal_eval, json.loads) if cell.startswith("[") else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            listed = list(parse(cell))
    # Commas, semicolons and lines divide answers only where the graph shows that they do.
    if len(listed) == 1 and re.search(r"[;\n]|, ", text := str(listed[0])):
        parts = re.split(r"[;\n]" if re.search(r"[;\n]", text) else ", ", text)
        if not kb.name_index.exact(text) and all(map(kb.name_index.exact, parts)):
            listed = parts
    return frozenset(filter(None, (str(answer).strip() for answer in listed)))


def _with_form(question: Question, form: Form | None, kb: KnowledgeBase) -> Question:
    ids = [entity.id for entity in entities(form) if isinstance(entity, Entity)] if form else []
    return replace(question, form=form, names=kb.labels(ids))
