"""A recorded value comes back in its own type, and prints as it did."""

import array
import collections
import datetime
import fractions
import ipaddress
import json
import pathlib
import re
import subprocess
import time
import types
import zoneinfo
from typing import Generic, TypeVar

import numpy as np
import pydantic
import pytest

from halo_plugin.language.secrets import without_secrets
from halo_plugin.tracking.recording import NotRecorded, freeze, revive, unrestorable
from tests.support.environments import environment

Held = TypeVar("Held")


class Page(pydantic.BaseModel, Generic[Held]):
    rows: list[Held]
    link: pydantic.HttpUrl = pydantic.Field(alias="href")
    size: int = 10
    _cursor: str = ""


def page():
    class Row(pydantic.BaseModel):
        wait: datetime.timedelta

    made = Page[Row](rows=[Row(wait=90)], href="https://example.com/a")
    made._cursor = "next"
    return made


@pytest.mark.parametrize(
    "value",
    [
        [
            1 + 2j,
            range(1, 9, 2),
            slice(3),
            bytearray(b"a"),
            array.array("i", [1]),
            fractions.Fraction(1, 3),
        ],
        [collections.Counter("aab"), collections.OrderedDict(a=1), collections.defaultdict(list, a=[1])],
        [collections.deque("ab", 5), types.SimpleNamespace(a=(1,)), re.compile("a+", re.IGNORECASE)],
        [datetime.timedelta(days=1, seconds=3), datetime.datetime.now(datetime.UTC), time.gmtime(0)],
        datetime.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
        [ipaddress.ip_network("10.0.0.0/8"), pathlib.PureWindowsPath("C:/a"), pathlib.Path("a")],
        [np.float64(0.1), np.float32(0.1), np.int64(3), np.True_, np.str_("a"), np.datetime64("2024-01-02")],
        [np.eye(2, dtype="float32").T, np.array(["a", "bc"]), np.array([{"a": 1}, None]), np.empty((1, 0))],
        page(),
    ],
)
def test_a_value_prints_as_it_did(value):
    assert repr(revive(without_secrets(freeze(value)))) == repr(value)


def test_a_model_keeps_what_was_set_and_what_is_private():
    revived = revive(freeze(page()))
    assert (list(revived.model_dump(exclude_unset=True)), revived._cursor) == (["rows", "link"], "next")


def test_what_cannot_be_kept_is_named_and_the_rest_stays():
    text = freeze({"index": np.zeros(10**6), "note": "tea", "keys": types.SimpleNamespace(api_key="sk-1")})
    assert (unrestorable(text), revive(text)["note"]) == ({"ndarray"}, "tea")
    assert "sk-1" not in text


def test_a_recording_cannot_name_any_class_of_a_known_library():
    with pytest.raises(NotRecorded):
        revive(json.dumps({"$halo": "library", "class": "builtins:object", "value": []}))


TABLES = """
import sys
sys.path.append(sys.argv[1])
import pandas as pd, scipy.sparse
from halo_plugin.tracking.recording import freeze, revive

days = pd.to_datetime(["2024-01-02", None]).tz_localize("Europe/Oslo")
frame = pd.DataFrame({"day": days, "kg": [1.5, None], "n": pd.array([1, None]), "who": ["a", "b"]})
values = [frame, frame.set_index(["who", "kg"]), frame.set_index("who")["kg"], pd.Timedelta("1h")]
for value in [*values, scipy.sparse.csr_matrix([[0, 2], [3, 0]])]:
    revived = revive(freeze(value))
    assert (type(revived), str(revived)) == (type(value), str(value)), (revived, value)
assert "sk-1" not in (text := freeze(frame.assign(api_key="sk-1")))
assert list(revive(text)["who"]) == ["a", "b"]
"""


@pytest.mark.slow
def test_tables_and_sparse_matrices_print_as_they_did():
    python = environment("tables", ["pandas", "scipy", "wrapt"])
    project = pathlib.Path(__file__).parents[2]
    done = subprocess.run([python, "-c", TABLES, project], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
