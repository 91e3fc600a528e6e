"""The `ask` command: one question, a file of them, or as many as the user types."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from icl_utils.errors import UserError
from icl_utils.written import cache_folder, check_target, growing

if TYPE_CHECKING:
    from icl_utils.kbqa.asking import Answer, Answerer
    from icl_utils.kbqa.method.questions import Question

MODEL = "HuggingFaceTB/SmolLM2-360M"
_LISTED = 5  # answers of a runner-up


def add_arguments(add: Callable[..., Any]) -> None:
    add("question", nargs="?", help="with none, and no --questions, you are asked for them")
    add("--kb", required=True, action="append", metavar="FILE_OR_URL", help="repeat for more files")
    add("--examples", required=True, metavar="FILE", help="a table of question and answers")
    add("--questions", metavar="FILE", help="a table with a column `question`")
    add("--to", type=Path, metavar="FILE", help="write the answers to a .csv or .json file")
    add("--out", type=Path, default="out", metavar="DIR", help="keeps the work on --questions")
    add("--save-forms", type=Path, metavar="FILE", help="write the examples with their forms")
    add("--min-confidence", type=float, metavar="P", help="default: set from the examples")
    add("--model", default=MODEL, metavar="NAME", help=f"default: {MODEL}")
    add("--encoder", metavar="NAME", help="finds synonyms, or `none`; default: all-MiniLM-L6-v2")
    add("--base-url", metavar="URL", help="the server of an openai:MODEL")
    add("--chat", action="store_true", help="send the prompt as a chat message")
    add("--language", metavar="TAG", help="of the names that are shown; default: the locale's")
    add("--encoding", metavar="NAME", help="of the files, if it is not found rightly")
    add("--conventions", metavar="NAME_OR_YAML", help="how the graph gives names and types")
    add("--timeout", type=float, default=60.0, metavar="SECONDS", help="for one query")


def run(options: argparse.Namespace) -> int:
    """The status is 1 if a lone question, or every one of a file, gets no answer."""
    _check(options)
    from icl_utils.kbqa import asking, open_kb
    from icl_utils.kbqa.method.examples import read_questions
    from icl_utils.lm import load_model

    kb = open_kb(
        options.kb if len(options.kb) > 1 else options.kb[0],
        conventions=_conventions(options.conventions),
        timeout=options.timeout,
        language=options.language,
        encoding=options.encoding,
    )
    listed, notices = list["Question"](), list[str]()
    if options.questions:
        listed, notices = read_questions(options.questions, kb, options.encoding, bare=True)
    # The model's work on the examples is kept in any case, so that only the first start is slow.
    store = options.out / "store" if listed else cache_folder() / "ask"
    encoder = options.encoder or asking.ENCODER
    answerer = asking.Answerer(
        kb,
        options.examples,
        lambda: load_model(
            options.model, store=store, base_url=options.base_url, chat=options.chat
        ),
        min_confidence=options.min_confidence,
        encoder=None if encoder.lower() == "none" else encoder,
        encoding=options.encoding,
        held_out=[question for question in listed if question.answers],
    )
    _tell(*answerer.notices, *notices)
    if options.save_forms:
        with _writing(options.save_forms) as write:
            for row in answerer.examples.table().to_dict("records"):
                write(row)
    elif answerer.examples.notices:
        _tell("To see and correct the forms that were found, add --save-forms FILE.csv.")
    single = options.question is not None
    if options.save_forms and not (single or listed):
        return 0
    if options.min_confidence is None and (trial := answerer.trial).tried:
        _tell(
            f"Each of {trial.tried} examples was asked with only the others to go by: "
            f"{trial.right} were right, {trial.wrong} wrong and "
            f"{trial.tried - trial.right - trial.wrong} refused, at a least confidence of "
            f"{trial.threshold:g}."
        )
    if listed:
        return _answer_all(answerer, listed, options.to)
    with _writing(options.to) if options.to else nullcontext(lambda record: None) as write:
        for question in [options.question] if single else _typed():
            _show(found := answerer.answer(question), in_full=single)
            write(_record(question, found))
    return int(single and bool(found.reason))


def _check(options: argparse.Namespace) -> None:
    """Before any work, so that none is lost for want of a place to put it."""
    if options.question is not None and options.questions:
        raise UserError("Give a question or --questions, not both.")
    inputs = filter(None, [*options.kb, options.examples, options.questions])
    taken = [Path(name).expanduser().resolve() for name in inputs]
    for path in (path.expanduser() for path in (options.to, options.save_forms) if path):
        if path.suffix.lower() not in (".csv", ".json"):
            raise UserError(f"The name {path.name} must end in .csv or .json.")
        if path.resolve() in taken:
            raise UserError(f"{path} is named twice, and would be overwritten. Use another name.")
        taken.append(path.resolve())
        check_target(path)


def _conventions(text: str | None) -> Any:
    from icl_utils.runner.parameters import read_yaml

    return read_yaml(text or "", "--conventions")


def _typed() -> Iterator[str]:
    """A terminal is prompted until an empty line. A pipe is read to its end."""
    if not sys.stdin.isatty():
        yield from filter(None, map(str.strip, sys.stdin))
        return
    _tell("Type a question, or an empty line to stop.")
    with suppress(EOFError, KeyboardInterrupt):
        while question := input("? ").strip():
            yield question


def _answer_all(answerer: "Answerer", questions: list["Question"], target: Path | None) -> int:
    from icl_utils.kbqa.method.finding import GoldAnswers
    from icl_utils.lm.progress import loop_bar

    records, kb = [], answerer.kb
    marked = {"expected": None, "right": None} if any(q.answers for q in questions) else {}
    with _writing(target) as write, loop_bar(len(questions), "Answering") as bar:
        for question in questions:
            record = _record(question.text, found := answerer.answer(question.text)) | marked
            if question.answers:
                rule, gold = answerer.examples.exclude_topic, question.answers[0]
                ids = kb.execute(found.form, rule) if found.form else ()
                record |= {"expected": sorted(gold), "right": GoldAnswers(kb, gold).are(ids)}
            records.append(record)
            write(record)
            bar.update()
    refused = sum(bool(record["reason"]) for record in records)
    _tell(f"{len(records) - refused:,} of {len(records):,} questions were answered.")
    if marks := [bool(record["right"]) for record in records if record.get("expected")]:
        _tell(f"{sum(marks):,} of the {len(marks):,} with known answers are exactly right.")
    return int(refused == len(records))


def _record(question: str, found: "Answer") -> dict[str, Any]:
    return {
        "question": question,
        "answers": found.answers,
        "confidence": round(found.confidence, 3),
        "logical_form": found.form,
        "reason": found.reason,
        "notices": found.notices,
        "runners_up": [reading._asdict() for reading in found.runners_up],
        "sparql": found.sparql,
    }


@contextmanager
def _writing(target: Path | None) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a function that writes a record at once. With no target, CSV is printed."""
    import pandas as pd

    from icl_utils.kbqa.method.examples import answer_cell
    from icl_utils.results.spreadsheets import to_csv

    def cell(value: Any) -> Any:
        if isinstance(value, list):
            value = answer_cell(
                [f"{v['confidence']:.2f} {v['form']}" if isinstance(v, dict) else v for v in value]
            )
        return value

    def write(file: TextIO, record: dict[str, Any]) -> None:
        if as_json:
            text = json.dumps(record, ensure_ascii=False, indent=1)
            text = f"{',' if written else '['}\n{text}"
        else:
            text = to_csv(pd.DataFrame([record]).map(cell), header=not written)
        print(text, end="", file=file, flush=True)
        written.append(record)

    written: list[dict[str, Any]] = []
    as_json = bool(target and target.suffix.lower() == ".json")
    if not target:
        yield partial(write, sys.stdout)
        return
    encoding = "utf-8" if as_json else "utf-8-sig"  # Excel needs the byte-order mark
    with (
        growing(target.expanduser()) as path,
        path.open("w", encoding=encoding, errors="replace", newline="") as file,
    ):
        yield partial(write, file)
        if not written:
            raise UserError(f"There was no question, so {target} was not written.")
        file.write("\n]\n" * as_json)
    _tell(f"Wrote {len(written):,} row(s) to {target}.")


def _show(found: "Answer", in_full: bool) -> None:
    _tell(*found.notices)
    if found.reason:
        print(f"I can't tell: {found.reason}")
    else:
        print("Answers:", *(f"  {answer}" for answer in found.answers), sep="\n")
        print(f"\nForm:\n  {found.form}\n\nConfidence:\n  {found.confidence:.2f}")
    if found.runners_up:
        print("\nBest guesses:" if found.reason else "\nRunners-up:")
    for answers, form, confidence in found.runners_up:
        more = f" and {len(answers) - _LISTED:,} more" if len(answers) > _LISTED else ""
        print(f"  {confidence:.2f}  {form}: {'; '.join(answers[:_LISTED]) or 'nothing'}{more}")
    print(f"\nSPARQL:\n{found.sparql}" if in_full and found.sparql else "", flush=True)


def _tell(*messages: str) -> None:
    for message in messages:
        print(message, file=sys.stderr)
