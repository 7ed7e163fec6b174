"""A declared site finds the call, in every shape that Python code takes."""

import asyncio
import inspect
import threading

import pytest

from halo_plugin.language.sites import SiteError

SHAPES = """
import asyncio, functools

def plain(question, notes=("default",), *, tone="calm", **rest):
    return notes, rest

async def later(notes):
    await asyncio.sleep(0)
    return notes

def stream(notes):
    for note in notes:
        if (yield note):
            yield "heard"
    return "done"

async def trickle(notes):
    for note in notes:
        if (yield note):
            yield "heard"

def closure():
    prefix = ["kept"]
    def inner(first, /, notes):
        return prefix + notes
    return inner
closed = closure()

def timed(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function("injected", *args)
    return wrapper

@timed
def decorated(clock, notes):
    return notes

class Base:
    def method(self, notes):
        return notes
    @classmethod
    def made(cls, notes):
        return notes
    @staticmethod
    def still(notes):
        return notes
    @property
    def profile(self):
        return ["a"]

class Child(Base):
    def own(self, notes):
        return super().method(notes)

one, other = Base(), Base()
"""


async def drain(stream):
    return [element async for element in stream]


@pytest.mark.parametrize(
    ("at", "call", "cut"),
    [
        ("plain", lambda m: m.plain("q", ["a"])[0], []),
        ("plain", lambda m: m.plain(notes=["a"], question="q")[0], []),
        ("plain", lambda m: m.plain("q")[0], ()),
        ("later", lambda m: asyncio.run(m.later(["a"])), []),
        ("stream", lambda m: list(m.stream(["a"])), []),
        ("trickle", lambda m: asyncio.run(drain(m.trickle(["a"]))), []),
        ("closed", lambda m: m.closed(1, ["a"]), ["kept"]),
        ("decorated", lambda m: m.decorated(["a"]), []),
        ("Base.method", lambda m: m.Child().method(["a"]), []),
        ("Base.made", lambda m: m.Base.made(["a"]), []),
        ("Base.still", lambda m: m.one.still(["a"]), []),
        ("Child.own", lambda m: m.Child().own(["a"]), []),
        ("one.method", lambda m: m.one.method(["a"]), []),
    ],
)
def test_an_argument_is_cut_and_otherwise_untouched(bench, at, call, cut):
    untouched = call(bench.agent(SHAPES))
    module = bench.agent(SHAPES, at, value="args.notes")
    bench.trial()
    assert call(module) == untouched != cut
    bench.trial("s")
    assert call(module) == cut
    assert bench.column("halo.cut") == [None, "empty"]


@pytest.mark.parametrize(
    ("at", "call"),
    [
        ("later", lambda m: asyncio.run(m.later(["a"]))),
        ("stream", lambda m: list(m.stream(["a"]))),
        ("trickle", lambda m: asyncio.run(drain(m.trickle(["a"])))),
        ("Base.profile", lambda m: m.one.profile),
    ],
)
def test_a_result_is_cut(bench, at, call):
    module = bench.agent(SHAPES, at, value="return")
    bench.trial()
    assert call(module) == ["a"]
    bench.trial("M->A")
    assert call(module) == []
    assert bench.column("halo.value") == ['["a"]', '["a"]']


@pytest.mark.parametrize("value", ["return", "args.notes"])
@pytest.mark.parametrize("cut", [None, "s"])
def test_a_stream_stays_lazy_and_two_way(bench, value, cut):
    if (value, cut) == ("return", "s"):
        cut = "s#2"
    bench.trial(cut)
    keep = {"withhold": {"replace": ["a", "b"]}, "value": value}
    stream = bench.agent(SHAPES, "stream", **keep).stream(["a", "b"])
    assert [next(stream), stream.send(True), next(stream)] == ["a", "heard", "b"]
    with pytest.raises(StopIteration, match="done"):
        next(stream)

    async def talk():
        trickle = bench.agent(SHAPES, "trickle", **keep).trickle(["a", "b"])
        said = [await anext(trickle), await trickle.asend(True)]
        await trickle.aclose()
        return said

    bench.trial(cut)
    assert asyncio.run(talk()) == ["a", "heard"]
    assert len(bench.rows) == 2


def test_a_site_names_one_class_or_instance_only(bench):
    bench.trial("s")
    assert bench.agent(SHAPES, "one.method", value="args.notes").other.method(["a"]) == ["a"]
    assert bench.agent(SHAPES, "Child.method", value="args.notes").one.method(["a"]) == ["a"]


def test_the_function_keeps_its_face_and_can_be_restored(bench):
    module = bench.agent(SHAPES, "later", value="args.notes")
    assert inspect.iscoroutinefunction(module.later)
    assert str(inspect.signature(module.later)) == "(notes)"
    bench.trial("s")
    bench.undo()
    assert asyncio.run(module.later(["a"])) == ["a"]
    assert bench.rows == []


def test_a_keyword_among_the_rest_is_found(bench):
    bench.trial("s")
    assert bench.agent(SHAPES, "plain", value="args.extra").plain("q", extra="x")[1] == {"extra": ""}


def test_threads_are_cut_and_numbered(bench):
    module, results = bench.agent(SHAPES, "Base.still", value="args.notes"), []
    bench.trial("s")
    threads = [threading.Thread(target=lambda: results.append(module.Base.still(["a"]))) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [[]] * 8
    assert sorted(bench.column("halo.occurrence")) == list(range(1, 9))


def test_when_narrows_a_site(bench):
    source = """
    def send(kind, text): return text
    def reply(): return send("reply", "x")
    def describe(): return send("scene", "x")
    """
    for when in ({"args.kind": "reply"}, {"caller": "reply"}, {"args.kind": {"not": {"contains": "cen"}}}):
        module = bench.agent(source, "send", value="args.text", when=when)
        bench.trial("s")
        assert (module.reply(), module.describe()) == ("", "x")


@pytest.mark.parametrize(
    ("at", "value", "message"),
    [
        ("latter", "return", 'agent has no "latter". Did you mean "later"?'),
        ("Base.methd", "return", 'agent.Base has no "methd". Did you mean "method"?'),
        ("later", "args.note", 'agent.later has no parameter "note". Did you mean "notes"? It has: notes.'),
        ("one", "return", "agent.one is a Base, not a function."),
        ("later", "notes", "must start with args or return"),
        ("later", "args.notes[", 'cannot read "["'),
    ],
)
def test_a_wrong_site_names_the_nearest_right_one(bench, at, value, message):
    with pytest.raises(SiteError) as raised:
        bench.agent(SHAPES, at, value=value)
    assert message in str(raised.value)


def test_a_stream_that_fails_is_recorded_up_to_its_error(bench):
    bench.trial()
    source = """
        async def stream():
            yield "a"
            raise KeyError("own")
    """

    async def read():
        return [each async for each in bench.agent(source, "stream").stream()]

    with pytest.raises(KeyError, match="own"):
        asyncio.run(read())
    assert bench.column("halo.value") == ['["a"]']
