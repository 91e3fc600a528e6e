"""Questions with their gold forms and answers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from icl_utils.kbqa.forms.tree import Entity, Form, Name, swapped

MAX_QUESTION = 1_000  # characters
TOPIC = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])+)\]")  # a name may hold brackets: [[REC] 2]


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    form: Form | None
    answers: tuple[frozenset[str], ...] = ()  # one set for each accepted reading
    names: Mapping[str, str] = field(default_factory=dict)  # of the form's entities, by id
    level: str = ""  # i.i.d., compositional or zero-shot

    @cached_property
    def draft(self) -> Form:
        """The gold form as a model should write it, with names in place of ids."""
        named = {Entity(id): Name(name) for id, name in self.names.items() if name}
        return swapped(cast(Form, self.form), named)
