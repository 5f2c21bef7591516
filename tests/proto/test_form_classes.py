"""Classes as forms, instances as answers, and a result's answers as instances."""

import dataclasses
import datetime as dt
import enum
import json
import uuid
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import msgspec
import pydantic
import pytest

from moltzap_proto import Answered, CollectiveResult, Declined, MemberOutcome, parse_form
from moltzap_proto.instances import from_content, to_content
from tests.proto.test_forms import refusal


class Day(enum.Enum):
    """A day."""

    TUE = "tue"
    MON = "mon"


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 5


class Point(NamedTuple):
    x: int
    y: int


@dataclasses.dataclass
class Line:
    sku: str
    price: Decimal


FIELDS = [
    (Day, Day.MON),
    (Size, Size.LARGE),
    (list[Day], [Day.TUE]),
    (list[str], ["a"]),
    (set[int], {3, 1}),
    (tuple[int, str], (1, "a")),
    (tuple[int, ...], (1, 2)),
    (Point, Point(1, 2)),
    (dict[str, float], {"a": 0.5}),
    (dict[Day, int], {Day.MON: 1}),
    (dict[int, str], {1: "a"}),
    (Decimal, Decimal("1.10")),
    (uuid.UUID, uuid.UUID(int=1)),
    (dt.date, dt.date(2030, 1, 31)),
    (dt.datetime, dt.datetime(2030, 1, 31, tzinfo=dt.UTC)),
    (dt.time, dt.time(9, 30)),
    (dt.timedelta, dt.timedelta(days=2)),
    (int | None, None),
    (int | str, "1"),
    (Literal[1, "a", None], 1),
    (Any, {"a": [None]}),
    (list[Line] | None, [Line("a", Decimal(2))]),
]
KINDS = {
    "pydantic": lambda kind: pydantic.create_model("M", x=(kind, ...)),
    "struct": lambda kind: msgspec.defstruct("M", [("x", kind)]),
    "dataclass": lambda kind: dataclasses.make_dataclass("M", [("x", kind)]),
    "typed dict": lambda kind: TypedDict("M", {"x": kind}),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_an_instance_fits_its_class_and_comes_back(make):
    for annotation, value in FIELDS:
        cls = make(annotation)
        form, content = parse_form(cls), to_content(cls(x=value))
        assert form.problems(content) == [], annotation
        assert from_content(json.loads(json.dumps(content)), cls) == cls(x=value), annotation


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"


class Owner(pydantic.BaseModel, strict=True):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    born: dt.date = pydantic.Field(alias="bornOn")
    tags: set[str]

    @pydantic.computed_field
    def adult(self) -> bool:
        return True


def test_a_model_is_sent_as_it_would_be_read():
    owner = Owner(pet=Dog(), bornOn=dt.date(2000, 1, 2), tags=set("zyxwvu"))
    content = to_content(owner)
    assert content == {"pet": {"kind": "dog"}, "bornOn": "2000-01-02", "tags": list("uvwxyz")}
    assert parse_form(Owner).fits(content)
    assert from_content(content, Owner) == owner
    assert to_content({"owners": [owner]}) == {"owners": [content]}


def test_forms_are_the_same_whatever_their_labels_and_library():
    class Model(pydantic.BaseModel):
        title: list[Day] = pydantic.Field(description="Which?")
        sizes: list[Size] | None = None
        n: pydantic.PositiveInt

    class Struct(msgspec.Struct):
        n: Annotated[int, msgspec.Meta(gt=0)]
        title: list[Day]
        sizes: list[Size] | None = None

    class Looser(TypedDict):
        n: int
        title: list[Day]
        sizes: NotRequired[list[Size] | None]

    form = parse_form(Model)
    assert form.same_as(Struct) and form.same_as(form.schema)
    assert not form.same_as(Looser)


class Tree(pydantic.BaseModel):
    children: list["Tree"]


@dataclasses.dataclass
class Opaque:
    x: complex


@pytest.mark.parametrize(
    ("cls", "cause"),
    [(Tree, "is recursive"), (Opaque, "Opaque has no JSON Schema"), (int, 'must be "object"')],
)
def test_a_class_that_is_no_form_is_refused(cls, cause):
    assert cause in refusal(cls)


def test_what_has_no_json_is_refused():
    loop = []
    loop.append(loop)
    for value in (object(), Line, {"a": b"x"}, Opaque(1j), loop, [Day.MON, loop], [float("nan")]):
        with pytest.raises(ValueError, match=r"not JSON|not a finite"):
            to_content(value)


class Checked(pydantic.BaseModel):
    lines: list[Line]

    @pydantic.model_validator(mode="after")
    def _first_line_decides(self):
        if self.lines[0].sku != "a":  # raises IndexError if there is none
            raise ValueError(f"no {self.lines[0].sku}")
        return self


@dataclasses.dataclass
class Plain:
    lines: list[Line]


def test_an_answer_that_the_class_rejects_is_listed_and_never_raises():
    contents = {
        "agent:amy": {"lines": [{"sku": "a", "price": 2}]},
        "agent:bob": {"lines": [{"sku": "a", "price": "cheap"}]},
        "agent:cat": {"lines": []},
        "agent:dan": {"lines": [{"sku": "x\ny", "price": 2}]},
    }
    outcomes = [MemberOutcome(name, Answered(content)) for name, content in contents.items()]
    outcomes.append(MemberOutcome("agent:eve", Declined()))
    result = CollectiveResult("col_", "gather", "group:", "?", outcomes, 0, "settled")
    assert (result.answers(), result.answers().rejected) == (contents, {})

    answers = result.answers(Checked)
    assert answers == {"agent:amy": Checked(lines=[Line("a", Decimal(2))])}
    assert answers.rejected == {
        "agent:bob": "lines[0].price: Input should be a valid decimal",
        "agent:cat": "IndexError: list index out of range",
        "agent:dan": r"Value error, no x\ny",
    }
    assert result.answers(Plain).rejected == {"agent:bob": "lines[0].price: Invalid decimal string"}
    with pytest.raises(TypeError, match="takes a class"):
        result.answers({"type": "object"})


class Offer(pydantic.BaseModel):
    limit: int | None = 5


@dataclasses.dataclass
class DataOffer:
    limit: int | None = 5


@pytest.mark.parametrize("cls", [Offer, DataOffer])
def test_none_is_not_read_as_another_default(cls):
    travelled = parse_form(parse_form(cls).schema)
    assert from_content(travelled.coerce(to_content(cls(limit=None))), cls) == cls(limit=None)
    exported = parse_form(Offer.model_json_schema())  # the first release took this as flat
    assert exported.flat and exported.same_as(cls) and travelled.same_as(exported)


@pydantic.dataclasses.dataclass
class Crate:
    count: pydantic.PositiveInt = pydantic.Field(3, le=5, alias="howMany")


@dataclasses.dataclass
class Household:
    owners: list[Owner]
    offer: Offer


def test_pydantic_and_the_other_classes_mix():
    owner = Owner(pet=Dog(), bornOn=dt.date(2000, 1, 2), tags={"a"})
    for instance in (Crate(howMany=4), Household([owner], Offer(limit=None))):
        content, cls = to_content(instance), type(instance)
        assert parse_form(cls).fits(content) and from_content(content, cls) == instance
    assert not parse_form(Crate).fits({"howMany": 6})
    wrong = {"owners": [], "offer": {"limit": "many"}}
    assert [each.field for each in parse_form(Household).problems(wrong)] == ["offer.limit"]
    with pytest.raises(ValueError, match="offer: limit: "):
        from_content(wrong, Household)


def test_a_union_of_classes_is_no_form():
    assert "a form is a class" in refusal(Offer | Crate)
