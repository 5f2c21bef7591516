"""Hypothesis strategies for fuzzing agents. They need the `fuzz` extra."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from hypothesis import strategies as st

from moltzap_proto import parse_form
from moltzap_proto.forms.building import build_field

from .answer_strategies import FORMATS, values
from .dishonest.member import DishonestMember, Liar
from .world import faults
from .world.faults import Fault
from .world.world import ROUTER

__all__ = ["addresses", "answers", "fault_plans", "forms", "forms_with_answers", "message_texts"]

_WORDS = st.text(min_size=1, max_size=12)


def fault_plans(
    names: Iterable[str], *, seconds: float = 10, max_faults: int = 6, dishonest: Iterable[str] = ()
) -> st.SearchStrategy[list[Fault]]:
    """Plans whose faults strike these agents and the router within `seconds`, and all heal.

    The agents in `dishonest` also play tricks. No fault lasts longer than 45 s.
    """
    agents, liars = _bare(names, "names"), _bare(dishonest, "dishonest", least=0)
    agent, anyone = st.sampled_from(agents), st.sampled_from([*agents, ROUTER])
    way = st.sampled_from(["both", "up", "down"])
    lag = st.sampled_from([0.01, 0.3, 2])
    when: dict[str, Any] = {
        "at": st.just(0) | st.integers(0, int(seconds * 100)).map(lambda ticks: ticks / 100),
        "lasts": st.sampled_from([1, 0.01, 12, 45]),
        "steps": st.integers(0, 60),
    }
    kinds: list[st.SearchStrategy[Fault]] = [
        st.builds(faults.Reset, agent, way, **when),
        st.builds(faults.Crash, anyone, **when),
        st.builds(faults.PowerCut, anyone, **when),
        st.builds(faults.Partition, st.lists(agent, min_size=1, unique=True), **when),
        st.builds(faults.Delay, agent, lag, way, **when),
        st.builds(faults.Jitter, agent, lag, way, **when),
        st.builds(faults.Fragment, agent, st.sampled_from([512, 32]), way, **when),
        st.builds(faults.Stall, agent, way, **when),
        st.builds(faults.Pause, anyone, **when),
        st.builds(faults.SlowDisk, anyone, st.sampled_from([0.01, 0.3]), **when),
        st.builds(faults.FailingDisk, anyone, st.sampled_from([1, 0.2]), **when),
        st.builds(faults.FullDisk, anyone, **when),
        st.builds(faults.ClockSkew, anyone, st.integers(-3600, 3600), **when),
        st.builds(faults.ClockJump, anyone, st.integers(1, 3600), **when),
    ]
    plans = st.lists(st.one_of(kinds), max_size=max_faults)
    if not liars:
        return plans
    trick = st.builds(DishonestMember, st.sampled_from(liars), st.sampled_from(list(Liar.TRICKS)))
    return st.tuples(plans, st.lists(trick, max_size=3)).map(lambda both: [*both[0], *both[1]])


def addresses(names: Iterable[str]) -> st.SearchStrategy[str]:
    """Addresses of one or several of these agents, in any order, letter case and spacing."""
    agents = _bare(names, "names")

    @st.composite
    def address(draw: st.DrawFn) -> str:
        def spell(word: str) -> str:
            return draw(st.sampled_from([word, word.upper(), word.title(), f" {word} "]))

        members = draw(st.lists(st.sampled_from(agents), min_size=1, max_size=255, unique=True))
        kind = "group" if len(members) > 1 or draw(st.booleans()) else "agent"
        return f"{spell(kind)}:{','.join(map(spell, members))}"

    return address()


def forms(*, nested: bool = False) -> st.SearchStrategy[dict[str, Any]]:
    """Valid forms with every kind of flat field, each of which some answer fits.

    With `nested` they also hold objects, lists, tuples, maps and unions.
    """
    options = st.lists(_WORDS, min_size=1, max_size=4, unique=True)
    titled = options.map(lambda found: [{"const": each, "title": each} for each in found])
    items = options.map(lambda found: {"type": "string", "enum": found})
    fields = st.one_of(
        _field("boolean"),
        _field("string", minLength=st.integers(0, 3), maxLength=st.integers(3, 40)),
        _field("integer", minimum=st.integers(-9, 0), maximum=st.integers(0, 99)),
        _field("number", minimum=st.floats(-9, 0), maximum=st.floats(0, 99)),
        _field("string", {"format": st.sampled_from(list(FORMATS))}),
        _field("string", {"enum": options}),
        _field("string", {"oneOf": titled}),
        _field(
            "array",
            {"items": items | titled.map(lambda found: {"anyOf": found})},
            minItems=st.integers(0, 1),
            maxItems=st.integers(1, 4),
        ),
    )
    if nested:
        finer = st.one_of(
            _field("number", {"exclusiveMinimum": st.integers(-9, 9)}),
            _field("integer", {"multipleOf": st.integers(2, 9)}),
            st.just({"enum": [1, "one", True, None]}),
        )
        fields = st.recursive(fields | finer, _containers, max_leaves=3)
    return _objects(fields)


def answers(form: object) -> st.SearchStrategy[dict[str, Any]]:
    """Contents that fit a form, which may be a class. Raises `CollectiveError` if it is no form."""
    return values(build_field({"additionalProperties": False} | parse_form(form).schema))


def forms_with_answers(
    *, nested: bool = False
) -> st.SearchStrategy[tuple[dict[str, Any], dict[str, Any]]]:
    """Pairs of a form and a content that fits it."""
    return forms(nested=nested).flatmap(lambda form: st.tuples(st.just(form), answers(form)))


def message_texts() -> st.SearchStrategy[str]:
    """What a model may write: chat, or a question or an answer, bare, fenced, quoted or botched."""
    question = st.builds(
        lambda op, text, deadline, form: {op: text, "deadline": deadline, "requestedSchema": form},
        st.sampled_from(["gather", "all_gather"]),
        _WORDS.filter(str.strip),
        st.integers(1, 600),
        forms(),
    )
    accept = forms_with_answers().map(lambda pair: {"action": "accept", "content": pair[1]})
    stated = st.one_of(st.just({"action": "decline"}), accept, question).map(json.dumps)
    framings = st.sampled_from(["%s", "```json\n%s\n```", " %s\n", "I would write %s here."])
    botched = st.one_of(
        stated.map(lambda text: text[:-1]),
        stated.map(lambda text: text.replace('"', "'")),
        stated.map(lambda text: text[:-1] + ",}"),
        stated.map(lambda text: text[:-1] + ', "note": 1}'),
    )
    return st.text(min_size=1) | st.builds(str.__mod__, framings, stated) | botched


def _bare(names: Iterable[str], argument: str, least: int = 1) -> list[str]:
    found = sorted(name.removeprefix("agent:") for name in names)
    if isinstance(names, str) or len(found) < least:
        raise ValueError(f'{argument} must be a list of agents, such as ["alice", "bob"]')
    return found


def _field(
    kind: str, fixed: Mapping[str, st.SearchStrategy[Any]] = {}, **optional: st.SearchStrategy[Any]
) -> st.SearchStrategy[dict[str, Any]]:
    return st.fixed_dictionaries({"type": st.just(kind), **fixed}, optional=optional)


def _objects(fields: st.SearchStrategy[dict[str, Any]]) -> st.SearchStrategy[dict[str, Any]]:
    @st.composite
    def schema(draw: st.DrawFn) -> dict[str, Any]:
        properties = draw(st.dictionaries(_WORDS, fields, min_size=1, max_size=4))
        required = [name for name in properties if draw(st.booleans())]
        return {"type": "object", "properties": properties, "required": required}

    return schema()


def _containers(fields: st.SearchStrategy[dict[str, Any]]) -> st.SearchStrategy[dict[str, Any]]:
    return st.one_of(
        _objects(fields),
        _field("array", {"items": fields}, maxItems=st.integers(1, 4), uniqueItems=st.just(True)),
        _field("array", {"prefixItems": st.lists(fields, min_size=1), "items": st.just(False)}),
        _field("object", {"additionalProperties": fields}),
        st.tuples(fields, st.just({"type": "null"}) | fields).map(lambda x: {"anyOf": list(x)}),
    )
