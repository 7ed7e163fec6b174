import pytest

from halo_cli.base.records import Item
from halo_cli.case.load import first_items
from halo_cli.case.units import units_of
from halo_cli.judge.power import warn_if_too_few
from halo_plugin.language.span_names import RECORDING


def items(*rows):
    return [Item(name, {"id": name, **row}) for name, row in zip("abcdefgh", rows, strict=False)]


def turn(session, request):
    return {RECORDING: {"session": session, "trace": f"{session}{request}", "request": request}}


def test_items_that_are_equal_apart_from_their_id_are_one_group():
    rows = items({"q": 1, "r": 2}, {"q": 2}, {"r": 2, "q": 1, "ID": "c"})
    assert units_of(rows, None).of_item == units_of(rows, "id").of_item == {"a": "a", "b": "b", "c": "a"}


def test_a_field_groups_items_however_a_file_types_it():
    rows = items({"user": 7, "q": 1}, {"user": "8", "q": 2}, {"user": "7", "q": 3})
    assert units_of(rows, "user").of_item == {"a": "a", "b": "b", "c": "a"}


def test_a_copied_turn_joins_its_two_sessions():
    rows = items(turn("s", 1), turn("t", 2), turn("u", 3), turn("t", 1))
    assert units_of(rows, None).of_item == {"a": "a", "b": "a", "c": "c", "d": "a"}


def test_a_session_is_one_unit_however_few_there_are():
    rows = items(turn("s", 1), turn("s", 2), turn("t", 3), turn("t", 4))
    units = units_of(rows, None)
    assert (len(units), units.joined_by) == (2, "session")
    assert "With 2 sessions" in warn_if_too_few(rows, None, 1)
    assert "record 4 more" in warn_if_too_few(rows, None, 1)


@pytest.mark.parametrize(
    ("rows", "wanted", "warns"),
    [([turn("s", 1), turn("s", 2)], 1, True), ([turn("s", 1), turn("s", 2)], 2, False), ([{}, {}], 1, False)],
)
def test_taking_only_the_first_recorded_turns_gets_a_warning(rows, wanted, warns):
    warnings = []
    first_items([("", item) for item in items(*rows)], wanted, warnings)
    assert ["no memory to cut yet" in warning for warning in warnings] == [True] * warns


@pytest.mark.parametrize(
    ("one", "other", "units"),
    [
        ("Now 2026-05-03T14:02:07.123+02:00. Tea?", "Now 2026-05-04T09:00:00Z. Tea?", 1),
        ("[Sunday, May 3, 2026 2:02 PM] Tea?", "[Monday, May 4, 2026 11:40 AM] Tea?", 1),
        ("Tea? (req_9f3a1c)", "Tea? (req_77b0e2)", 1),
        ("0f8fad5b-d9cb-469f-a165-70867728950e", "7c9e6679-7425-40de-944b-e07fc1f90ae7", 1),
        ([{"sent": 1777816927.5}], [{"sent": 1777816999.25}], 1),
        ("What opens locker 12?", "What opens locker 13?", 2),
        ("A decade, 14:02", "A facade, 14:02", 2),
    ],
)
def test_inputs_that_differ_only_by_a_clock_reading_or_an_id_are_one_unit(one, other, units):
    rows = items({"q": one}, {"q": other})
    assert len(units_of(rows, None)) == units
    assert len(units_of(rows, "q")) == 2
