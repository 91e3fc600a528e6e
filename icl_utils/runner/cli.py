"""The `icl-book` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from icl_utils import __version__
from icl_utils.addresses import redacted_text
from icl_utils.errors import UserError
from icl_utils.runner import ask, predict
from icl_utils.runner.cards import CARDS
from icl_utils.runner.project import find_project, init, notebooks


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    # nbformat would spend two seconds on this grammar, for a check that it never makes.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    from icl_utils.runner.kernels import taking_turns

    try:
        with taking_turns():
            return options.command(options)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
    except OSError as error:
        print(
            f"Error: {redacted_text(str(error))}. Check the path, and that the disk has room.",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return 130
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="icl-book", description="Re-run studies of in-context learning on any language model."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def folder(text: str) -> Path:
        return Path(text).expanduser()

    for name, command, summary in (
        ("run", _run, "run chapters and build the report"),
        ("plan", _plan, "say what `run` would cost"),
        ("fetch", _fetch, "download the models and data that `run` would need"),
    ):
        add = _add_command(commands, name, command, summary)
        add(
            "chapters",
            nargs="*",
            metavar="CHAPTER",
            help="h1 h2 h3 kb-binder longiclbench (the default is these five), compare, mechanism, "
            "or a notebook of your own in notebooks/",
        )
        add(
            "--preset",
            default="quick",
            help="smoke, quick (default), cpu, gpu-hour, gpu, paper, or a folder",
        )
        add(
            "-p",
            nargs=2,
            action="append",
            default=[],
            dest="overrides",
            metavar=("NAME", "VALUE"),
            help="set a parameter; VALUE is YAML",
        )
        add("--data", type=folder, metavar="DIR", help="the data folder (default: $ICL_BOOK_DATA)")
        add("--out", type=folder, default="out", metavar="DIR", help="output folder (default: out)")
        add("--no-book", action="store_true", help="save results, and build no report")
        add("--minutes", type=float, help="for `run`: scale the repeats to about this time")
        if name == "plan":
            add("--card", type=str.upper, choices=CARDS, help="the GPU to estimate for")

    add = _add_command(commands, "build", _build, "build the report from saved results")
    add("folders", nargs="*", type=folder, metavar="DIR", help="output folders to combine")
    add(
        "--out",
        type=folder,
        nargs="+",
        action="extend",
        metavar="DIR",
        help="where the report goes (default: out); results there are shown too",
    )
    add("--figures", action="store_true", help="also write SVG, PNG and PDF files to OUT/figures")
    add("--with-texts", action="store_true", help="put the texts of your own files in html/")

    add = _add_command(commands, "init", _init, "copy the notebooks, presets and book, to edit")
    add("folder", type=folder, metavar="DIR")

    summary = "label a file with the set-up that `compare` found best"
    predict.add_arguments(_add_command(commands, "predict", predict.run, summary))
    summary = "answer questions over your knowledge graph"
    ask.add_arguments(_add_command(commands, "ask", ask.run, summary))
    return parser


def _add_command(commands: Any, name: str, command: Any, summary: str) -> Callable[..., Any]:
    parser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
    parser.set_defaults(command=command)
    return parser.add_argument


def _executions(options: argparse.Namespace) -> list[Any]:
    from icl_utils.runner.presets import prepare

    if any(name == "out_dir" for name, _ in options.overrides):
        options.out = Path(dict(options.overrides)["out_dir"]).expanduser()
    given = options.chapters, options.preset, options.overrides, options.data, options.out
    return prepare(find_project(), *given)


def _run(options: argparse.Namespace) -> int:
    from icl_utils.runner import batch, book
    from icl_utils.runner.sizing import sized

    executions = _executions(options)
    with _alone_in(options.out):
        batch.check(executions, options.out)
        if not options.no_book:
            book.check(find_project(), options.out)
        if options.minutes is not None:
            executions = sized(executions, options.minutes, options.out)
        failed, saved = batch.run(executions, options.out)
        status = _report([options.out], options.out) if saved and not options.no_book else 0
    if failed and len(executions) > 1:
        print(f"Failed: {', '.join(failed)}. No finished result is lost.", file=sys.stderr)
    return 1 if failed else status


def _plan(options: argparse.Namespace) -> int:
    from icl_utils.runner.plan import plan

    return 0 if plan(_executions(options), options.card) else 1


def _fetch(options: argparse.Namespace) -> int:
    from icl_utils.runner.fetch import fetch

    if options.data:
        options.data.mkdir(parents=True, exist_ok=True)
    return 0 if fetch(_executions(options)) else 1


def _build(options: argparse.Namespace) -> int:
    from icl_utils.runner.book import has_run

    out, *others = options.out or [Path("out")]
    named = [*others, *options.folders]
    chapters = notebooks(find_project())
    for folder in named or [out]:
        if not any(has_run(chapter, folder) for chapter in chapters):
            raise UserError(f"{folder} holds no results. Make some with `icl-book run`.")
    sources = [out, *named] if options.out or not named else named
    with _alone_in(out):
        sources = list({folder.resolve(): folder for folder in sources}.values())
        return _report(sources, out, options.figures, options.with_texts)


def _report(sources: list[Path], out: Path, figures: bool = False, with_texts: bool = False) -> int:
    from icl_utils.runner.book import build

    print("Building the report", flush=True)
    page, failures = build(find_project(), sources, out, figures, with_texts)
    for chapter, cause in failures.items():
        print(f"{chapter} could not be shown: {cause}", file=sys.stderr)
    if figures:
        print(f"Figures: {(out / 'figures').resolve()}")
    print(f"Report: {page.resolve()}", flush=True)
    return 1 if failures else 0


def _init(options: argparse.Namespace) -> int:
    init(options.folder)
    print(f"Copied to {options.folder}. In that folder, `icl-book run` uses these copies.")
    return 0


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    from icl_utils.written import LOCK

    if out.resolve() == find_project().resolve():
        raise UserError(f"{out} holds the notebooks, which a run would replace. Use another --out.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another run is writing to {out}. Wait, or use another --out.") from None
    with lock:
        yield
