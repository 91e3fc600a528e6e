"""The forms that a new question may mean, when nothing is known of it but the user's examples."""

from collections.abc import Sequence
from itertools import product

from icl_utils.kbqa.forms.tree import And, CountOf, Entity, Form, Name, as_path, entities, walk
from icl_utils.kbqa.graph.walks import Walk
from icl_utils.kbqa.method.binder import Limits
from icl_utils.kbqa.method.copying import copies, resolved
from icl_utils.kbqa.method.questions import Question
from icl_utils.kbqa.method.topics import Topic, meanings


def uncounted(form: Form) -> Form:
    return form.members if isinstance(form, CountOf) else form


def paths_of(form: Form) -> list[Form]:
    """The paths of a path, a conjunction of two or a count; none for any other kind of form."""
    members = uncounted(form)
    sides: list[Form] = [members.left, members.right] if isinstance(members, And) else [members]
    return sides if all(map(as_path, sides)) else []


def is_degenerate(form: Form) -> bool:
    """Whether it joins a set with itself, or with a lone entity: that only echoes the question."""
    sides = [(part.left, part.right) for part in walk(form) if isinstance(part, And)]
    return any(a == b or {type(a), type(b)} & {Entity, Name} for a, b in sides)


def candidates(
    walker: Walk, examples: Sequence[Question], question: str, topics: Sequence[Topic]
) -> tuple[list[Form], bool]:
    """The examples' forms and the graph's paths about these topics, and if the budget ran out.

    An example's form is offered even if it has no answer here: that may be the truth.
    """
    kb, shown = walker.graph, [paths_of(example.draft) for example in examples]
    fitting = (e for e in examples if len(set(entities(e.draft))) <= len(topics))
    copied = dict.fromkeys(form for e in fitting for form in copies(e, question, topics))
    forms = [uncounted(resolved(kb, form)) for form in copied]
    hops = range(1, 1 + max([2, *(len(as_path(path)) for paths in shown for path in paths)]))
    starts = [meanings(kb, topic.name) for topic in topics[:2]]
    paths, budget_hit = walker.paths(starts[0] if starts else [], hops, Limits.candidates)
    forms += filter(walker.is_meant, paths)
    if len(starts) == 2 and any(len(paths) == 2 for paths in shown):
        sides = ([path for start in some for path in walker.extend(start)] for some in starts)
        forms += filter(walker.size, [And(*pair) for pair in product(*sides)][: Limits.candidates])
    return [form for form in dict.fromkeys(forms) if not is_degenerate(form)], budget_hit
