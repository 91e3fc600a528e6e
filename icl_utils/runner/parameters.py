"""Check parameters against the annotations in a notebook's parameters cell."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from os import PathLike
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pandas as pd
from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import SafeConstructor

from icl_utils.addresses import redacted
from icl_utils.errors import UserError
from icl_utils.lm import LanguageModel

_path_as_text = BeforeValidator(lambda value: str(value) if isinstance(value, PathLike) else value)

Count = Annotated[int, Field(ge=1)]
Repeats = Annotated[int, Field(ge=0), "repeats"]  # a count that `--minutes` may scale
Share = Annotated[float, Field(ge=0, le=1)]
Source = Annotated[str | dict[str, Any] | tuple[Any, Any] | pd.DataFrame, _path_as_text]
Model = Annotated[str | LanguageModel, _path_as_text]

# Every chapter has these, whether or not its parameters cell names them: type and default.
DATA_OPTIONS: dict[str, tuple[Any, Any]] = {
    "seed": (int, 0),
    "samples": (bool, False),
    "text_column": (str | None, None),
    "label_column": (str | None, None),
    "template": (str | None, None),
    "label_words": (dict[str, str] | list[str] | None, None),
    "encoding": (str | None, None),
}
MODEL_OPTIONS: dict[str, tuple[Any, Any]] = {
    "device": (str | None, None),
    "dtype": (str | None, None),
    "chat": (bool | Literal["turns"], False),
    "template_options": (Any, None),
    "thinking_tokens": (Count | None, None),
    "model_options": (Any, None),
    "trust_remote_code": (bool, False),
    "base_url": (str | None, None),
    "concurrency": (Count, 8),
    "scheduler": (str | None, None),
    "worker_timeout": (Count | None, None),
}
SHARED: dict[str, tuple[Any, Any]] = {
    "models": (list[Model], []),
    "datasets": (list[Source], []),
    **DATA_OPTIONS,
    **MODEL_OPTIONS,
    "per_model": (dict[str, dict[str, Any]], {}),
    "data_dir": (str | None, None),
    "out_dir": (str | None, None),
    "preset": (str, "quick"),
    "saved_results": (list[str], []),
}

_MOST_NESTING, _MOST_CHARACTERS = 20, 1_000_000
_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False)
_SETS = {"models", "datasets"}  # naming one twice would count its items twice
_OF_THE_RUN = {
    *("models", "per_model", "data_dir", "out_dir", "saved_results", "preset", "samples"),
    *("text_column", "label_column", "template", "label_words", "encoding"),
}


class _Word(str):
    """A number or a switch, as it was typed. The parameter's type decides: `007` may be a label."""

    meaning: Any


class _Constructor(SafeConstructor):
    def word(self, node: Any) -> _Word:
        word = _Word(node.value)
        padded = re.match(r"0\d", word) or node.tag.endswith("timestamp")
        word.meaning = (
            node.value if padded else SafeConstructor.yaml_constructors[node.tag](self, node)
        )
        return word


for _tag in ("bool", "int", "float", "timestamp"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.word)


def read_yaml(content: str, where: str) -> Any:
    if len(content) > _MOST_CHARACTERS:
        raise UserError(f"{where} is over {_MOST_CHARACTERS:,} characters. Shorten it.")
    reader, depth = YAML(typ="safe", pure=True), 0
    reader.Constructor = _Constructor
    try:
        for event in YAML(typ="safe", pure=True).parse(content):
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            if depth > _MOST_NESTING or isinstance(event, events.AliasEvent):
                raise UserError(
                    f"{where} nests more than {_MOST_NESTING} deep or uses a YAML alias. "
                    "Write the values out flat."
                )
        return reader.load(content)
    except (YAMLError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}," if mark else ""
        raise UserError(
            f"{where}{line} is not YAML ({getattr(error, 'problem', error)}). Indent with spaces, "
            "and put quotes around text that has a colon or a bracket."
        ) from None


def check_parameters(values: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
    """`values` as their types want them. An unknown name or a bad value is refused."""
    refuse_unknown(values, types)
    checked = {name: _check(name, value, types[name]) for name, value in values.items()}
    for name in ("models", "datasets"):
        if name in checked and not checked[name]:
            raise UserError(f"`{name}` is empty. Name at least one.")
    names = [getattr(model, "name", model) for model in checked.get("models", ())]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f"Two of `models` are called {twice[0]}. Give one another `.name`.")
    for model, changes in (checked.get("per_model") or {}).items():
        if misplaced := sorted(_OF_THE_RUN & set(changes)):
            raise UserError(f"`{misplaced[0]}` cannot differ by model. Take it out of `per_model`.")
        checked["per_model"][model] = check_parameters(changes, types)
    return checked


def refuse_unknown(names: Any, known: Any) -> None:
    for name in names:
        if name not in known:
            close = get_close_matches(str(name), known, n=1)
            fix = f"Did you mean `{close[0]}`?" if close else f"Known: {', '.join(sorted(known))}."
            raise UserError(f"There is no parameter `{name}`. {fix}")


def _check(name: str, value: Any, kind: Any) -> Any:
    if isinstance(value, PathLike):
        value = str(value)
    if isinstance(value, str) and value == "None" and type(None) in get_args(kind):  # as in Python
        return None
    if kind is Any:
        return _typed(value)
    if _takes_list(kind) and value is not None:
        # Plain `papermill -p` passes a list as text.
        if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
            value = read_yaml(value, f"`{name}`")
        value = list(value) if isinstance(value, list | tuple | range) else [value]
    adapter = TypeAdapter(kind, config=_CONFIG)
    for attempt in (_typed(value),) if kind == list[Any] else (value, _typed(value)):
        try:
            checked = adapter.validate_python(attempt)
        except ValidationError as error:
            problem = error.errors()[0]
        else:
            simple = isinstance(checked, list) and all(isinstance(v, str | int) for v in checked)
            return list(dict.fromkeys(checked)) if simple and name in _SETS else checked
    wanted = problem["msg"].replace("Input should", "it should")
    raise UserError(f"`{name}` cannot be {str(redacted(problem['input']))[:80]!r}: {wanted}.")


def _takes_list(kind: Any) -> bool:
    if get_origin(kind) is Annotated:
        return _takes_list(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return all(_takes_list(k) for k in get_args(kind) if k is not type(None))
    return kind is list or get_origin(kind) is list


def _typed(value: Any) -> Any:
    """What YAML 1.2 takes a value for, where no type says."""
    if isinstance(value, list):
        return [_typed(inner) for inner in value]
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    return value.meaning if isinstance(value, _Word) else value
