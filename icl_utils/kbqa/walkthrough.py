"""One question followed from prompt to answer: what to keep of it, and how to show it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from icl_utils.errors import UserError
from icl_utils.kbqa.asking import MAX_QUESTION
from icl_utils.kbqa.experiment import BinderTrial
from icl_utils.kbqa.forms.tree import And, CountOf, During, Form, Join, Literal, Superlative
from icl_utils.kbqa.method.answering import Attempt, Outcome
from icl_utils.kbqa.method.kb import KnowledgeBase
from icl_utils.kbqa.method.questions import Question
from icl_utils.lm import LanguageModel
from icl_utils.report import figures, show, texts

_TRIED = 3  # questions, to find one with an answer
_LISTED = 3  # answers in a sentence
_SHOWN = 6  # nodes in a column of the picture
_LABEL = 22  # characters


def follow(
    lm: LanguageModel, trial: BinderTrial, text: str | None = None, *, drafts: int
) -> dict[str, Any]:
    """Answer `text`, or else one of the trial's first questions, and keep every step."""
    if text is not None and not 0 < len(text.strip()) <= MAX_QUESTION:
        raise UserError(f"Give a question of 1 to {MAX_QUESTION:,} characters.")
    known = (question for question in trial.data.test if question.text == text)
    asked = trial.questions[:_TRIED] if text is None else [next(known, Question("", text, None))]
    trial = trial.but(questions=asked)
    prompts = trial.prompts()
    return follow_question(trial, prompts, trial.bind(trial.draft(lm, prompts, drafts)))


@texts.quoting()
def show_steps(example: dict[str, Any]) -> None:
    title = f"{example['model']} on {example['dataset']}" if "model" in example else ""
    show.prompt(example["prompt"], " " + example["draft"], title)
    show.say(
        f"Candidate entities: {'; '.join(example['entities']) or 'none'}.",
        f"Candidate relations: {', '.join(example['relations']) or 'none'}.",
    )
    show.table(pd.DataFrame(example["ballots"]), "The drafts, bound and counted")
    if example["sparql"]:
        show.prompt(example["sparql"], title="The winning form, as SPARQL")
    if example["edges"]:
        subgraph_chart(example).show()
    gold = example["gold"] and f"The gold answer is {example['gold']}."
    show.say(
        f"The vote gives {example['answers']}.", "That is right." if example["right"] else gold
    )


def follow_question(
    trial: BinderTrial, prompts: list[str], outcomes: list[Outcome]
) -> dict[str, Any]:
    """The first question that got an answer, right or wrong, as JSON."""
    index = next((i for i, outcome in enumerate(outcomes) if outcome.vote().form), 0)
    kb, question, outcome = trial.kb, trial.questions[index], outcomes[index]
    vote, copies = outcome.vote(), Counter(attempt.text for attempt in outcome.attempts)
    attempts = {attempt.text: attempt for attempt in outcome.attempts}.values()
    offered = sorted({id for attempt in attempts for id in attempt.offered})
    return {
        "question": question.text,
        "prompt": prompts[index],
        "draft": outcome.attempts[0].text,
        "entities": list(kb.labels(id for id in offered if id not in kb.relations).values()),
        "relations": [id for id in offered if id in kb.relations],
        "ballots": [row for a in attempts for row in _ballots(kb, a, copies[a.text])],
        "sparql": kb.sparql(vote.form, trial.data.exclude_topic) if vote.form else "",
        "answers": _listed(kb, vote.answers),
        "gold": _listed(kb, question.answers[0]) if question.answers else "",
        "right": vote.answers in question.answers,
        "edges": _subgraph(kb, vote.form, vote.answers) if vote.form else [],
    }


def _ballots(kb: KnowledgeBase, attempt: Attempt, copies: int) -> list[dict[str, Any]]:
    rows = [(str(form), _listed(kb, answers), copies) for form, answers in attempt.bindings]
    return [
        {"votes": votes, "draft": attempt.text, "bound form": form, "answers": answers}
        for form, answers, votes in rows or [(attempt.status, "", 0)]
    ]


def _listed(kb: KnowledgeBase, ids: frozenset[str]) -> str:
    names = "; ".join(kb.labels(sorted(ids)[:_LISTED]).values()) or "nothing"
    return names + (f" and {len(ids) - _LISTED:,} more" if len(ids) > _LISTED else "")


def _subgraph(kb: KnowledgeBase, form: Form, answers: frozenset[str]) -> list[dict[str, Any]]:
    if isinstance(form, CountOf):
        form = form.members
        answers = frozenset(kb.execute(form))
    edges = list(_edges(kb, form, set(sorted(answers)[:_SHOWN]), 0))
    names = kb.labels({edge[end] for edge in edges for end in ("from", "to")})
    return [edge | {"from": names[edge["from"]], "to": names[edge["to"]]} for edge in edges]


def _edges(kb: KnowledgeBase, form: Form, kept: set[str], depth: int) -> Iterator[dict[str, Any]]:
    """A few of the facts that lead to the `kept` members; `depth` counts hops from the answer."""
    match form:
        case Join(relation, target) if not isinstance(target, Literal):
            links = [(member, source) for member, source in kb.links(form) if member in kept]
            one_each = set(dict(reversed(links)).values())
            sources = one_each | set(sorted({s for _, s in links})[: _SHOWN - len(one_each)])
            for member, source in links:
                if source in sources:
                    step = {"from": source, "relation": relation.id, "to": member}
                    yield step | {"depth": depth, "backwards": not relation.reverse}
            yield from _edges(kb, target, sources, depth + 1)
        case And(left, right):
            yield from _edges(kb, left, kept, depth)
            yield from _edges(kb, right, kept, depth)
        case Superlative() | During():
            yield from _edges(kb, form.members, kept, depth)


def subgraph_chart(example: dict[str, Any]) -> figures.Chart:
    """The question's entity on the left, its answers on the right. Arrows point at objects."""
    edges = pd.DataFrame(example["edges"], columns=["from", "relation", "to", "depth", "backwards"])
    directed = edges.backwards.notna().all()  # notes of format 1 have only the way of the walk
    backwards = edges.backwards.eq(True)
    columns: dict[int, dict[str, int]] = defaultdict(dict)
    for edge in example["edges"]:
        for name, depth in ((edge["to"], edge["depth"]), (edge["from"], edge["depth"] + 1)):
            columns[depth].setdefault(name, len(columns[depth]))

    def height(name: str, depth: int) -> float:
        return (len(columns[depth]) - 1) / 2 - columns[depth][name]

    figure = go.Figure()
    for relation, group in edges.groupby("relation", sort=False):
        points: list[tuple[float | None, float | None]] = []
        for index, (a, _, b, d, _) in group.iterrows():
            line = [(-d - 1, height(a, d + 1)), (-d, height(b, d))][
                :: -1 if backwards[index] else 1
            ]
            (x, y), (x2, y2) = line
            points += [(x, y), ((x + x2) / 2, (y + y2) / 2), (x2, y2), (None, None)]
        figure.add_scatter(
            x=[x for x, _ in points],
            y=[y for _, y in points],
            mode="lines+markers" if directed else "lines",
            marker={"symbol": "arrow", "angleref": "previous", "size": [0, 14, 0, 0] * len(group)},
            name=figures.label(relation),
            opacity=0.6,
            hoverinfo="name",
        )
    for depth, names in columns.items():
        figure.add_scatter(
            x=[-depth] * len(names),
            y=[height(name, depth) for name in names],
            text=[figures.label(n if len(n) <= _LABEL else n[: _LABEL - 1] + "…") for n in names],
            hovertext=[figures.label(name) for name in names],
            hoverinfo="text",
            mode="markers+text",
            textposition="top center",
            marker={"size": 12, "color": figures.GREY if depth else figures.COLOURS[2]},
            name="answer",
            showlegend=not depth,
        )
    tallest = max(map(len, columns.values()), default=1)
    figure.update_xaxes(visible=False, range=[-max(columns, default=0) - 0.5, 0.5])
    figure.update_yaxes(visible=False, range=[-tallest / 2, tallest / 2 + 0.2])
    figure.update_layout(height=130 + 45 * tallest, margin={"l": 0, "r": 0, "t": 10})
    title = f"The facts behind the answer (up to {_SHOWN} nodes a hop)"
    facts = edges[["from", "relation", "to"]]
    if directed:
        facts = facts.mask(backwards, facts.iloc[:, ::-1].set_axis(facts.columns, axis=1), axis=0)
        facts.columns = ["subject", "relation", "object"]
    return figures.Chart(title, [figure], facts)
