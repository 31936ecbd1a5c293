import enum
import functools
import json
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest

from liteq._codec import Signature, preview_call, preview_value
from liteq._errors import ArgumentError, UnreadableJob

MAX = 1 << 24
BERLIN = ZoneInfo("Europe/Berlin")
T = TypeVar("T")


class Color(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


class Mode(str, enum.Enum):  # noqa: UP042 (its str() is not its value)
    FAST = "fast"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Email(str):
    def __repr__(self):
        return f"Email({str(self)!r})"


@dataclass(frozen=True)
class Point:
    x: int
    y: int = 0


@dataclass(frozen=True)
class Point3(Point):
    z: int = 0


@dataclass
class Tree:
    label: Any
    children: "list[Tree]" = field(default_factory=list)
    color: "Color | None" = None


@dataclass
class Cents:
    amount: int
    text: str = field(init=False)

    def __post_init__(self):
        self.amount *= 100
        self.text = str(self.amount)


@dataclass
class Login:
    password: InitVar[str]


@dataclass
class Box(Generic[T]):
    item: T


class Pair(NamedTuple):
    left: int
    right: Color


class Route(TypedDict):
    start: Point


class Event(msgspec.Struct, rename="camel"):
    event_id: int
    data: Any = None
    note: str | msgspec.UnsetType = msgspec.UNSET


class User(pydantic.BaseModel, extra="allow"):
    user_id: int = pydantic.Field(alias="userId")
    name: Annotated[str, pydantic.AfterValidator(lambda name: name + "!")] = ""
    data: Any = None
    seen: datetime | None = None


class Site(pydantic.BaseModel):
    url: pydantic.HttpUrl
    data: Any = None


class Secret(pydantic.BaseModel):
    token: pydantic.SecretStr


def taking(annotation=Any):
    def task(value): ...

    task.__annotations__ = {"value": annotation, "return": annotation}
    return Signature("task", task)


def send(value, annotation=Any, producer=None):
    payload = (producer or taking(annotation)).encode_call((value,), {}, MAX)
    [got], _ = taking(annotation).decode_call(payload.encode())
    return got


def nested(levels, wrap, value=b"leaf"):
    for _ in range(levels):
        value = wrap(value)
    return value


# The right-hand side is the stored format, which must never change.
FORMAT = [
    ([None, True, 1, -0.0, "é\0", {"a": {}}], '[null,true,1,-0.0,"é\\u0000",{"a":{}}]'),
    (2**63, '{"~int":"0x8000000000000000"}'),
    (float("nan"), '{"~float":"nan"}'),
    (float("-inf"), '{"~float":"-inf"}'),
    ("\ud800", '{"~str":"7aCA"}'),
    (b"\0", '{"~bytes":"AA=="}'),
    (bytearray(b"\0"), '{"~bytearray":"AA=="}'),
    ((1,), '{"~tuple":[1]}'),
    ({1}, '{"~set":[1]}'),
    (frozenset({1}), '{"~frozenset":[1]}'),
    ({1: 2}, '{"~dict":[[1,2]]}'),
    ({"~tuple": [1]}, '{"~dict":[["~tuple",[1]]]}'),
    ({"~tuple": [1], "b": 2}, '{"~tuple":[1],"b":2}'),
    (date(2030, 1, 2), '{"~date":"2030-01-02"}'),
    (time(1, 2, fold=1), '{"~time":["01:02:00",1,null]}'),
    (datetime(2030, 1, 2, tzinfo=UTC), '{"~datetime":"2030-01-02T00:00:00+00:00"}'),
    (
        datetime(2030, 10, 27, 2, 30, tzinfo=BERLIN, fold=1),
        '{"~datetime":["2030-10-27T02:30:00",1,"Europe/Berlin"]}',
    ),
    (timedelta(-1, 2, 3), '{"~timedelta":[-1,2,3]}'),
    (UUID(int=1), '{"~uuid":"00000000-0000-0000-0000-000000000001"}'),
    (Decimal("1.50"), '{"~decimal":"1.50"}'),
    (Color.RED, '{"~enum":["Color","RED"]}'),
    (Access.READ | Access.WRITE, '{"~enum":["Access",3]}'),
    (Email("a"), '{"~subclass":["Email","a"]}'),
    (Point(1, 2), '{"~object":["Point",{"x":1,"y":2}]}'),
    (
        User(userId=1, data=2),
        '{"~object":["User",{"user_id":1,"name":"","data":2,"seen":null},["name","seen"]]}',
    ),
    (
        Site(url="https://example.com/"),
        r'{"~pydantic":["Site","{\"url\":\"https://example.com/\",\"data\":null}"]}',
    ),
]


@pytest.mark.parametrize(("value", "text"), FORMAT, ids=[text for _, text in FORMAT])
def test_the_stored_format(value, text):
    signature = taking(type(value))
    for _ in range(2):  # The second call of a shape may take the fast path.
        assert signature.encode_call((value,), {}, MAX) == f"[[{text}],{{}}]"
    assert signature.encode_result(value, MAX) == text
    assert repr(signature.decode_result(text)) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (float, 5),
        (int, "x"),
        (int, True),
        (list[int], (1, 2)),
        (Any, "\ud83d\ude00"),
        (Any, {"\ud800": 1}),
        (Any, datetime(2030, 1, 2, tzinfo=timezone(timedelta(seconds=-3601)))),
        (Point, None),
        (Point | None, Point(1)),
        (Point | Point3, Point3(1)),
        (Point | dict, {"x": 1}),
        (Color | str, "red"),
        (Color | Literal["red"], "red"),
        (Level | float, 1),
        (list[Color] | list[str], ["red"]),
        (Literal[Color.RED], Color.RED),
        (Annotated[Sequence[Point], {}], [Point(1)]),
        (dict[Color, set[Point]], {Color.RED: {Point(1)}}),
        (tuple[Level, Mode], (Level.LOW, Mode.FAST)),
        (Tree, Tree((Decimal("1.0"), float("nan")), [Tree({1: b""}, color=Color.RED)])),
        (Cents, Cents(3)),
        (Box[Point], Box(Point(1))),
        (Pair, Pair(1, Color.RED)),
        (Route, {"start": Point(1)}),
        (Event, Event(1, (2, 3))),
        (User, User(userId=1, name="a", data=(1, {2}), other=Decimal(1))),
        (pydantic.RootModel[list[Color]], pydantic.RootModel[list[Color]](["red"])),
        (Box[Site], Box(Site(url="https://example.com"))),
    ],
)
def test_values_arrive_as_sent(annotation, value):
    assert repr(send(value, annotation)) == repr(value)


def test_an_int_too_long_to_print_arrives():
    assert send({-(10**5000): 10**5000}) == {-(10**5000): 10**5000}


def test_a_parsed_model_arrives_equal_and_knows_which_fields_were_set():
    user = User.model_validate({"userId": 1, "seen": "2030-01-02T03:04:05+02:00"})
    got = send(user, User)
    assert got == user
    assert got.model_fields_set == {"user_id", "seen"}


@pytest.mark.parametrize("annotation", [Any, str, int])
def test_unannotated_subclasses_of_str_and_int_arrive_plain(annotation):
    got = send([Email("a"), Mode.FAST, Level.LOW, {Mode.FAST: 1}], annotation)
    assert repr(got) == "['a', 'fast', 1, {'fast': 1}]"


def test_two_classes_with_one_name_stay_apart():
    @dataclass
    class Other:
        x: int

    Other.__name__ = "Point"
    assert send([Point(1), Other(1)], list[Point | Other]) == [Point(1), Other(1)]


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (Any, {"a": [1, range(2)]}, r"value\['a'\]\[1\] is of type range.*Send an id"),
        (Any, OrderedDict(), "Make it a plain dict"),
        (dict, defaultdict(list), "Make it a plain dict"),
        (tuple, Pair(1, Color.RED), "Annotate it as Pair"),
        (Any, Color.RED, "Annotate it as Color"),
        (Point, Point3(1), "subclass of the annotated Point"),
        (Tree, Tree(1, [Tree(Point(1))]), r"value\.children\[0\]\.label is of type Point"),
        (Point, {"x": 1}, "Pass an instance of Point"),
        (dict[str, Color], {"a": "red"}, r"value\['a'\] is of type str"),
        (Color, Mode.FAST, "Pass an instance of Color"),
        (Login, Login("a"), "cannot be rebuilt"),
        (Secret, Secret(token="a"), r"value\.token is of type SecretStr"),
        (Site, Site(url="https://example.com", data=(1,)), r"value\.url"),
    ],
)
def test_what_cannot_arrive_as_sent_is_refused(annotation, value, message):
    with pytest.raises(ArgumentError, match=f"Task 'task': argument .*{message}"):
        taking(annotation).encode_call((), {"value": value}, MAX)


@pytest.mark.parametrize(
    ("annotation", "plain", "expected"),
    [
        (Color, "red", Color.RED),
        (Level | None, 1, Level.LOW),
        (list[Point], [{"x": 1}], [Point(1)]),
        (set[Color], ["red"], {Color.RED}),
        (dict[Color, Point], {"red": {"x": 1}}, {Color.RED: Point(1)}),
        (Point | Point3, {"x": 1, "z": 2}, Point3(1, 0, 2)),
        (Route, {"start": {"x": 1}}, {"start": Point(1)}),
        (Event, {"eventId": 1}, Event(1)),
        (User, {"userId": "1"}, User(userId=1)),
        (Tree, {"label": 1, "color": "red"}, Tree(1, color=Color.RED)),
    ],
)
def test_the_worker_converts_what_only_a_reference_may_send(annotation, plain, expected):
    assert repr(send(plain, annotation, Signature("task"))) == repr(expected)
    with pytest.raises(ArgumentError, match="would not arrive as sent"):
        send(plain, annotation)


@pytest.mark.parametrize(
    "wrap", [lambda v: [v], lambda v: (v,), lambda v: {"a": v}, lambda v: {1: v}, Box]
)
@pytest.mark.parametrize("leaf", [1, b"tagged"])
def test_nesting_stops_at_100_levels(wrap, leaf):
    signature = taking(Box if wrap is Box else Any)
    signature.encode_call((None,), {}, MAX)
    payload = signature.encode_call((nested(100, wrap, leaf),), {}, MAX)
    assert signature.decode_call(payload) == ([nested(100, wrap, leaf)], {})
    with pytest.raises(ArgumentError, match="100 levels"):
        signature.encode_call((nested(101, wrap, leaf),), {}, MAX)


def test_the_size_limit_counts_bytes_and_names_the_largest_argument():
    signature, kwargs = Signature("task"), {"small": 1, "large": "é" * 50}
    size = len(signature.encode_call((), kwargs, MAX).encode())
    assert signature.encode_call((), kwargs, size)
    with pytest.raises(ArgumentError, match=r"argument large .*max_payload"):
        signature.encode_call((), kwargs, size - 1)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "missing a required argument: 'to'"),
        ((1, 2), {}, "too many positional"),
        ((1,), {"to": 1}, "multiple values"),
        ((1,), {"subjct": 1}, "Did you mean 'subject'"),
        ((1,), {"\ud800": 1}, "cannot be a keyword"),
    ],
)
def test_calls_that_do_not_fit_are_refused_every_time(args, kwargs, message):
    signature = Signature("mail", lambda to, *, subject="": None)
    for _ in range(2):
        with pytest.raises(ArgumentError, match=message):
            signature.encode_call(args, kwargs, MAX)


def paint(at: "Point", db: "Undefined" = None, *rest: "Color", **more: list["Point"]): ...  # noqa: F821


class Painter:
    def paint(self, at: "Point", db=None, *rest: Color, **more: list[Point]): ...


@pytest.mark.parametrize(
    "fn",
    [
        paint,
        functools.wraps(paint)(lambda *args, **kwargs: None),
        functools.partial(Painter.paint, Painter()),
        Painter().paint,
    ],
)
def test_annotations_are_found_one_by_one_and_through_wrappers(fn):
    signature, call = Signature("paint", fn), ([Point(1), (), Color.RED], {"path": [Point(2)]})
    assert signature.decode_call(signature.encode_call(tuple(call[0]), call[1], MAX)) == call


def test_a_decorator_may_supply_an_argument():
    def task(db, at: Point): ...

    signature = Signature("task", functools.wraps(task)(lambda at: None))
    assert signature.decode_call(signature.encode_call((Point(1),), {}, MAX)) == ([Point(1)], {})
    with pytest.raises(ArgumentError, match="decorator supplies an argument, spell out"):
        Signature("task", functools.wraps(task)(lambda *args: None)).encode_call((1,), {}, MAX)


@pytest.mark.parametrize(
    "node",
    [
        '{"~enum":["Color","GREEN"]}',
        '{"~object":["Point",{}]}',
        '{"~object":["Point",{"x":1,"w":2}]}',
        '{"~object":["User",{}]}',
        '{"~object":["Point3",{"x":1}]}',
        '{"~object":["pathlib.Path",{}]}',
        '{"~datetime":["2030-01-01",0,"Mars/Base"]}',
        '"green"',
    ],
)
def test_what_another_version_could_read_is_an_argument_error(node):
    with pytest.raises(ArgumentError, match="argument value"):
        taking(Point | Color | User).decode_call(f"[[{node}],{{}}]")


def test_results_are_never_converted():
    signature = taking(Point)
    assert signature.decode_result(signature.encode_result({"x": 1}, MAX)) == {"x": 1}
    assert signature.encode_result(None, MAX) is None
    assert signature.decode_result(None) is None
    with pytest.raises(UnreadableJob):
        signature.decode_result(b"{")


def test_previews():
    payload = Signature("task").encode_call(("a@example.com",), {"retries": 3}, MAX)
    assert preview_call(payload) == "'a@example.com', retries=3"
    assert preview_call(payload, 5) == "'a@e…"
    assert preview_call(json.dumps([[], {"\x1b[2J": 1}])) == r"\x1b[2J=1"
    result = taking(Pair).encode_result([Pair(1, Color.RED), (b"",)], MAX)
    assert preview_value(result) == "[Pair(left=1, right=Color.RED), (b'',)]"
    assert preview_value(taking().encode_result(16**5000, MAX), 6) == "0x100…"
    assert preview_value(None) == "None"
