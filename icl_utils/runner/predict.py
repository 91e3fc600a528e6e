"""`icl-book predict`: label a file with a set-up that `compare` measured."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any


def add_arguments(add: Callable[..., Any]) -> None:
    add("file", metavar="FILE", help="a table with a column of texts, or a .txt with one a line")
    add("--to", required=True, metavar="FILE", help="of FILE's kind, or .csv, .xlsx, .jsonl, ...")
    add("--out", default="out", metavar="DIR", help="the folder of the comparison (default: out)")
    add(
        "--setup",
        default="best",
        metavar="NAME",
        help="best (default), cheapest, prompt (the best one), or a name from the report",
    )
    add("--accuracy", type=float, metavar="0.95", help="mark rows to review, so the rest reach it")
    add("--dataset", metavar="NAME", help="which one, if the comparison has several")
    add("--demonstration", type=int, metavar="N", help="use the examples of this repeat")
    add("--text-column", metavar="NAME", help="where the texts are, if that is not obvious")
    add("--encoding", metavar="NAME", help="of FILE, if it is not to be guessed")
    add("--model", metavar="NAME", help="where the measured model is now, if it has moved")
    add("--device", metavar="NAME", help="in place of the comparison's")
    add("--base-url", metavar="URL", help="the server of an openai:MODEL, if it has moved")
    add("--trust", action="store_true", help="use the server and code of another's comparison")


def run(options: Namespace) -> int:
    from icl_utils.compare import label_file, load_labeller
    from icl_utils.lm.progress import announce

    names = ("dataset", "demonstration", "model", "device", "base_url", "trust")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    labeller = load_labeller(options.out, options.setup, **given)
    announce(" ".join([f"The set-up is {labeller.name}.", *labeller.remarks]))
    reading = {"text_column": options.text_column, "encoding": options.encoding}
    label_file(labeller, options.file, options.to, accuracy=options.accuracy, **reading)
    return 0
