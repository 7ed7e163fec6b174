"""Inputs as people keep them: workbooks, Parquet, wrapped JSON, a form's CSV, and codes in YAML."""

import datetime
from pathlib import Path

import duckdb
import openpyxl
import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.items import read_items
from halo_cli.case.mistakes import Mistakes


def read(name, text=None, names=("question",)):
    if text is not None:
        Path(name).write_text(text)
    mistakes = Mistakes()
    rows = read_items(Path(name), names, mistakes)
    mistakes.raise_any()
    return [(where, item.fields) for where, item in rows], mistakes.warnings


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def test_a_workbook_is_read_as_it_looks():
    rows = [
        ["My inputs"],
        [],
        ["ID", "Question", "Due", "Size", "Postcode"],
        [1, 'Two\nlines, "quoted"', datetime.date(2026, 3, 1), 0.1 + 0.2, "01234"],
        [2, "Zoë; 東京", None, 12, True],
    ]
    workbook(notes=[["Read me"]], inputs=rows).save("in.xlsx")
    items, warnings = read("in.xlsx")
    assert items == [
        (
            "in.xlsx:4",
            {
                "id": "1",
                "question": 'Two\nlines, "quoted"',
                "due": "2026-03-01",
                "size": "0.3",
                "postcode": "01234",
            },
        ),
        ("in.xlsx:5", {"id": "2", "question": "Zoë; 東京", "due": "", "size": "12", "postcode": "TRUE"}),
    ]
    assert warnings == ['in.xlsx: of its 2 sheets, only "inputs" was read.']


def test_a_merged_cell_counts_for_each_of_its_rows():
    book = workbook(inputs=[["user", "question"], ["ann", "Why?"], [None, "How?"], ["bo", "When?"]])
    book["inputs"].merge_cells("A2:A3")
    book.save("in.xlsx")
    items, warnings = read("in.xlsx")
    assert ([fields["user"] for _, fields in items], warnings) == (["ann", "ann", "bo"], [])


@pytest.mark.parametrize("cell", ["#N/A", '="Why" & "?"'])
def test_a_cell_with_no_value_is_named_as_the_cause(cell):
    workbook(inputs=[["user", "question"], ["ann", cell], ["bo", "When?"]]).save("in.xlsx")
    _, warnings = read("in.xlsx")
    assert "reads it as empty" in warnings[0]


@pytest.mark.parametrize("names", [["question"], []])
def test_items_on_a_second_sheet_are_not_lost(names):
    workbook(march=[["question"], ["Why?"]], april=[["Question"], ["How?"]]).save("in.xlsx")
    with pytest.raises(BadInput, match='both "march" and "april" could hold the items'):
        read("in.xlsx", names=names)


@pytest.mark.parametrize(
    ("number_format", "warns"),
    [("00000", True), ("\\+0 000", True), ("(000) 000-0000", True), ("0.000", False), ("yyyy-mm-dd", False)],
)
def test_a_number_that_is_shown_as_a_code_gets_a_warning(number_format, warns):
    book = workbook(inputs=[["question", "code"], ["Where?", 1234]])
    book["inputs"]["B2"].number_format = number_format
    book.save("in.xlsx")
    _, warnings = read("in.xlsx")
    assert ["store it as text" in warning for warning in warnings] == [True] * warns


def test_a_cell_far_from_the_table_is_refused_before_it_fills_the_memory():
    book = workbook(inputs=[["question"], ["Why?"]])
    book["inputs"]["XFD1000000"] = "stray"
    book.save("in.xlsx")
    with pytest.raises(BadInput, match="spans over"):
        read("in.xlsx")


def test_parquet_keeps_its_types():
    duckdb.sql(
        "COPY (SELECT 7 AS id, 'Why?' AS question, [['a'], ['b']] AS conversations, DATE '2026-03-01' AS due,"
        " 'NaN'::DOUBLE AS score, 0 AS __index_level_0__) TO 'in[1].parquet'"
    )
    fields = {
        "id": "7",
        "question": "Why?",
        "conversations": [["a"], ["b"]],
        "due": "2026-03-01",
        "score": None,
    }
    assert read("in[1].parquet") == ([("in[1].parquet:1", fields)], [])


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
@pytest.mark.parametrize("text", ["", "id,question\n1,Why?\n"])
def test_another_kind_of_file_under_that_name_is_refused(name, text):
    with pytest.raises(BadInput, match="that HALO can read"):
        read(name, text)


@pytest.mark.parametrize("name", ["in.json", "in.yaml"])
def test_items_may_be_one_list_among_other_keys(name):
    text = '{"version": 2, "tags": ["a"], "of": {"data": [{}]},\n"data": [\n{"question": "Why?"}], "n": 1}'
    assert read(name, text) == ([(f"{name}:3", {"question": "Why?"})], [])
    with pytest.raises(BadInput, match="both train and test"):
        read(name, '{"train": [{"a": 1}], "test": [{"a": 2}]}')


@pytest.mark.parametrize(
    ("header", "first"),
    [
        ("Prompt,Gold answer", "prompt"),
        ("What did you ask?,2nd try", "what_did_you_ask?"),
        ("Text:,Note:", "text:"),
    ],
)
def test_a_header_need_not_name_a_known_field(header, first):
    items, _ = read("in.csv", f"{header}\nOpen the door.,4\nShut it.,5\n", names=())
    assert [fields[first] for _, fields in items] == ["Open the door.", "Shut it."]


def test_yaml_does_not_silently_change_a_code():
    items, warnings = read(
        "in.yaml", "- {zip: 01234, phone: +4479460000, n: -5, reward: +1, x: 0.5, seat: 12E3}"
    )
    assert items[0][1] == {
        "zip": "01234",
        "phone": "+4479460000",
        "n": -5,
        "reward": 1,
        "x": 0.5,
        "seat": 12000,
    }
    assert warnings == ["in.yaml:1: 12E3 is read as the number 12000.0. If it is a text, put it in quotes."]
