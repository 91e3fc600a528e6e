"""A chapter's result files: written whole or not at all, and read back."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from filelock import FileLock

from icl_utils.addresses import redacted
from icl_utils.errors import UserError
from icl_utils.results import prompts
from icl_utils.results.record import Results
from icl_utils.results.spreadsheets import read_claims, read_csv, to_csv
from icl_utils.results.upgrades import upgraded
from icl_utils.written import LOCK, Folder, earlier

FORMAT = 1
# run.json comes last, since it shows that the others are there.
FILES = ("items.parquet", "prompts.parquet", "summary.csv", "claims.csv", "notes.json", "run.json")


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
    run |= {"answer": results.answer, "rests_on": results.rests_on}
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
                    Folder((aside := earlier(out, datetime.now())) / place).write(files)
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

    changed = any(model.get("weights_changed") for model in new["models"].values())
    return changed or not holds(old) <= holds(new)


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
        found = Results(
            chapter=run.pop("chapter"),
            items=pd.read_parquet(folder / "items.parquet"),
            summary=read_csv(folder / "summary.csv"),
            claims=read_claims(folder / "claims.csv"),
            models=run.pop("models"),
            datasets=run.pop("datasets"),
            failed=run.pop("failed", {}),
            unavailable=run.pop("unavailable", []),
            findings=run.pop("findings"),
            answer=run.pop("answer", ""),
            rests_on=run.pop("rests_on", []),
            prompts=prompts.from_table(pd.read_parquet(texts)) if texts.exists() else {},
            runs=redacted(run.get("runs", [run])),
            noted=json.loads((folder / "notes.json").read_bytes()),
        )
        return upgraded(found)
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"The results in {folder} are damaged ({str(error)[:120]}). Move that folder away, "
            "and run the chapter again: its model calls are in the store."
        ) from None


def _spare(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.old")


def _to_json(value: Any) -> bytes:
    def plain(other: Any) -> Any:
        if isinstance(other, pd.DataFrame):
            return f"a DataFrame of {len(other)} rows"
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return json.dumps(value, indent=1, ensure_ascii=False, default=plain).encode()
