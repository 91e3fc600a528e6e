"""A chapter's result files: written whole or not at all, read back, and merged across runs."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from filelock import FileLock

from icl_utils.addresses import redacted
from icl_utils.errors import UserError
from icl_utils.report import prompts
from icl_utils.report.claims import COLUMNS, TEXT_COLUMNS, completed
from icl_utils.report.prompts import Parts
from icl_utils.written import LOCK, Folder, earlier

FORMAT = 1
# run.json comes last, since it shows that the others are there.
FILES = ("items.parquet", "prompts.parquet", "summary.csv", "claims.csv", "notes.json", "run.json")
SUMMARY_COLUMNS = ["model", "dataset", "metric", "value", "low", "high", "n"]

_FORMULA = re.compile(r"^(?='*[=+\-@\t\r])")
_DEFUSED = re.compile(r"^'(?='*[=+\-@\t\r])")


@dataclass
class Results:
    chapter: str
    items: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["model", "dataset"]))
    summary: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=SUMMARY_COLUMNS))
    claims: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    runs: list[dict[str, Any]] = field(default_factory=list)  # parameters, versions and times
    findings: list[str] = field(default_factory=list)
    noted: list[dict[str, Any]] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # the cause, by model
    unavailable: list[str] = field(default_factory=list)  # datasets that could not be had
    answer: str = ""  # to the chapter's question, in one plain sentence
    prompts: Parts = field(default_factory=dict)
    # The rows of `items` that each claim was judged on. Not saved: a page judges them again.
    behind: dict[str, pd.Index] = field(default_factory=dict)

    def prompt(self, prompt: str) -> str:
        """The whole text of a row's `prompt`."""
        return prompts.rebuilt(prompt, self.prompts)

    def notes(self, name: str) -> list[dict[str, Any]]:
        """What the runs noted under `name`, each with its `model` and `dataset`."""
        return [
            note["value"] | {"model": note["model"], "dataset": note["dataset"]}
            for note in self.noted
            if note["name"] == name
        ]

    @property
    def parameters(self) -> dict[str, Any]:
        """The run's. Of several runs: the last one's, with each list holding every run's values."""
        found: dict[str, Any] = {}
        for name, value in (pair for run in self.runs for pair in run["parameters"].items()):
            if isinstance(value, list) and isinstance(earlier := found.get(name), list):
                value = earlier + [entry for entry in value if entry not in earlier]
            found[name] = value
        return found

    @property
    def samples(self) -> set[str]:
        return {name for name, data in self.datasets.items() if data.get("origin") == "sample"}


def summary_table(parts: Sequence[list[dict[str, Any]]]) -> pd.DataFrame:
    """Several lists of summary rows as one table. A row that a later list has too stands once."""
    table = pd.DataFrame([row for part in parts for row in part])
    conditions = [column for column in table if column not in SUMMARY_COLUMNS]
    table = table.reindex(columns=[*SUMMARY_COLUMNS[:2], *conditions, *SUMMARY_COLUMNS[2:]])
    return table.drop_duplicates(ignore_index=True) if len(parts) > 1 else table


def to_csv(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which no text can be taken for a formula by a spreadsheet."""

    def defuse(value: Any) -> Any:
        return _FORMULA.sub("'", value) if isinstance(value, str) else value

    defused = table.map(defuse).rename(columns=defuse)
    return defused.to_csv(index=False, header=header, lineterminator="\r\n")


def read_csv(path: Path) -> pd.DataFrame:
    text = dict.fromkeys(TEXT_COLUMNS, object)
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
    return table.map(lambda value: _DEFUSED.sub("", value) if isinstance(value, str) else value)


def read_claims(path: Path) -> pd.DataFrame:
    return completed(read_csv(path))


def replacement_notice(out: Path, chapter: str, models: Sequence[str] | None) -> str:
    """What to say before a run whose results will take the place of other models'."""
    lost = [
        name
        for name in _described(out, chapter).get("models", ())
        if name not in (models or [name])
    ]
    return (
        f"{out} holds {chapter} results of {', '.join(lost)}, which this run does not name. They "
        f"will move to {out / 'earlier'}. To keep them in the report, name those models too."
    ) * bool(lost)


def check_results(out: Path, chapter: str) -> None:
    """Refuse if saving this chapter would replace a file of the user's."""
    folder = Folder(out / "results" / chapter)
    if not folder.recorded and "format_version" in _described(out, chapter):
        folder.adopt(FILES, earlier(out) / "results" / chapter)
    folder.check(FILES)


def write_results(results: Results, out: Path) -> str:
    """Results of another run are kept aside, and the message that comes back says where."""
    folder, place = out / "results" / results.chapter, Path("results", results.chapter)
    run = {"format_version": FORMAT, "chapter": results.chapter}
    run |= redacted(results.runs[0] if len(results.runs) == 1 else {"runs": results.runs})
    run |= {"models": results.models, "datasets": results.datasets, "findings": results.findings}
    run |= {"failed": redacted(results.failed), "unavailable": results.unavailable}
    run["answer"] = results.answer
    run["experiments"] = sorted(results.items.get("experiment", pd.Series()).dropna().unique())
    contents = (
        results.items.to_parquet(index=False),
        prompts.as_table(results.prompts).to_parquet(index=False),
        to_csv(results.summary).encode(),
        to_csv(results.claims).encode(),
        _to_json(results.noted),
        _to_json(run),
    )
    message = ""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(folder.parent / LOCK),
            TemporaryDirectory(prefix=".icl-book-", dir=folder.parent) as scratch,
        ):
            check_results(out, results.chapter)
            if found := find_results(out, results.chapter):
                files = {name: found / name for name in FILES if (found / name).is_file()}
                if _would_lose(_described(out, results.chapter), json.loads(contents[-1])):
                    Folder((aside := earlier(out)) / place).write(files)
                    message = f"The earlier results are kept: `icl-book build {aside}` shows them."
                if found == folder:  # readers take this copy until every file is replaced
                    Folder(Path(scratch, "copy")).write(files)
                    Path(scratch, "copy").rename(_spare(folder))
            Folder(folder).write(dict(zip(FILES, contents, strict=True)))
            if found:
                _spare(folder).rename(Path(scratch, "spare"))
    except OSError as error:
        raise UserError(
            f"Cannot write {folder} ({error.strerror}). Check that the disk has room and the "
            "folder can be written, then run again: earlier results and finished work are kept."
        ) from None
    return message


def _described(out: Path, chapter: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        if folder := find_results(out, chapter):
            return dict(json.loads((folder / "run.json").read_bytes()))
    return {}


def _would_lose(old: dict[str, Any], new: dict[str, Any]) -> bool:
    def holds(run: dict[str, Any]) -> set[str]:
        revisions = {name: model.get("revision") for name, model in run.get("models", {}).items()}
        data = {name: found.get("fingerprint") for name, found in run.get("datasets", {}).items()}
        worked = [pair for pair in revisions.items() if pair[0] not in run.get("failed", ())]
        facts = [*run.get("parameters", {}).items(), *worked, *data.items()]
        return set(map(repr, [*facts, *run.get("experiments", ())]))

    return not holds(old) <= holds(new)


def find_results(out: Path, chapter: str) -> Path | None:
    folder = out / "results" / chapter
    return next((f for f in (_spare(folder), folder) if (f / "run.json").is_file()), None)


def read_results(folder: Path) -> Results:
    texts = folder / "prompts.parquet"  # earlier releases kept no prompts
    try:
        run = json.loads((folder / "run.json").read_bytes())
        if (version := run.pop("format_version")) > FORMAT:
            raise UserError(
                f"{folder} has result format {version}, and this icl-book reads up to {FORMAT}. "
                "Upgrade icl-book."
            )
        return Results(
            chapter=run.pop("chapter"),
            items=pd.read_parquet(folder / "items.parquet"),
            summary=read_csv(folder / "summary.csv"),
            claims=read_claims(folder / "claims.csv"),
            models=run.pop("models"),
            datasets={name: _known(name, data) for name, data in run.pop("datasets").items()},
            failed=run.pop("failed", {}),
            unavailable=run.pop("unavailable", []),
            findings=run.pop("findings"),
            answer=run.pop("answer", ""),
            prompts=prompts.from_table(pd.read_parquet(texts)) if texts.exists() else {},
            runs=redacted(run.get("runs", [run])),
            noted=json.loads((folder / "notes.json").read_bytes()),
        )
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"The results in {folder} are damaged ({str(error)[:120]}). Move that folder away, "
            "and run the chapter again: its model calls are in the store."
        ) from None


def _known(name: str, data: dict[str, Any]) -> dict[str, Any]:
    """Where results do not say which benchmark a dataset is, its name does. Likewise, a notice
    says which column its texts were in."""
    said = re.search(r"Texts are from the column (['\"])(.*?)\1", " ".join(data.get("notices", ())))
    known_as = name if data.get("origin") in ("published", "stand-in") else None
    return {"known_as": known_as} | ({"text_column": said[2]} if said else {}) | data


def open_results(outs: Sequence[str], chapter: str) -> Results:
    found = [find_results(Path(out).expanduser(), chapter) for out in outs]
    if not any(found):
        raise UserError(f"`saved_results` has no results of {chapter}. Run the chapter first.")
    return merge_results([read_results(folder) for folder in found if folder])


def merge_results(parts: Sequence[Results]) -> Results:
    """Several runs' items and notes as one, under short names that keep the runs apart."""
    merged, frames = Results(parts[0].chapter), []
    names = {name for part in parts for name in part.models}
    taken: set[tuple[str, str]] = set()
    for number, part in enumerate(parts, 1):
        datasets = {}
        for name, data in part.datasets.items():
            same = merged.datasets.get(name, data).get("fingerprint") == data.get("fingerprint")
            datasets[name] = name if same else f"{name} (run {number})"
            merged.datasets.setdefault(datasets[name], data | {"name": datasets[name]})
        models = {}
        for name, model in part.models.items():
            short = _shortest(name, names)
            same = merged.models.get(short, model).get("revision") == model.get("revision")
            if not same or any((short, dataset) in taken for dataset in datasets.values()):
                short = f"{short} (run {number})"
            models[name] = short
            merged.models.setdefault(short, model)
            taken |= {(short, dataset) for dataset in datasets.values()}
        items = part.items
        frames.append(
            items.assign(model=items.model.map(models), dataset=items.dataset.map(datasets))
        )
        merged.runs += part.runs
        merged.prompts |= part.prompts
        merged.failed |= {models.get(name, name): cause for name, cause in part.failed.items()}
        merged.unavailable += [name for name in part.unavailable if name not in merged.unavailable]
        merged.noted += [
            note | {"model": models[note["model"]], "dataset": datasets[note["dataset"]]}
            for note in part.noted
        ]
    merged.items = pd.concat([f for f in frames if len(f)] or frames, ignore_index=True)
    return merged


def _shortest(name: str, names: set[str]) -> str:
    """The fewest last parts of a hub id or path that no other name ends with."""
    parts, others = Path(name).parts, [Path(other).parts for other in names - {name}]
    for count in range(1, len(parts)):
        if all(other[-count:] != parts[-count:] for other in others):
            return "/".join(parts[-count:])
    return name


def _spare(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.old")


def _to_json(value: Any) -> bytes:
    def plain(other: Any) -> Any:
        if isinstance(other, pd.DataFrame):
            return f"a DataFrame of {len(other)} rows"
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return json.dumps(value, indent=1, ensure_ascii=False, default=plain).encode()
