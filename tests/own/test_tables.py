"""Table files: numbers, totals, lists, letter case and workbooks. The tables are model-written."""

import datetime
import json
import time
import zipfile

import openpyxl
import pytest
from helpers import compute_scores, create_pool, record_transcript

from convlab_bpl.core.act_format import parse_acts
from convlab_bpl.data.tables import spreadsheet
from convlab_bpl.data.tables.numbers import parse_number
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.tasks import open_task
from convlab_bpl.tasks.own.file import TaskFile
from convlab_bpl.tasks.own.ranges import NO_INTERVAL, check_range_length, parse_interval
from convlab_bpl.tasks.own.tables import read_tables

COLUMNS = 'constraints = ["area", "price"]\nrequests = ["link"]\n'
HEADER = ["name", "area", "price", "link"]
TABLE = "name,area,price,link\nAlder,north,10,a\nBirch,north,20,b\nCedar,south,45,c\n"
NAMES = ["Alder", "Birch", "Cedar"]


def write_task(directory, text=None, settings="", file_name="huts.csv", domain="hut"):
    if text is not None:
        (directory / file_name).write_text(text, encoding="utf-8")
    path = directory / "huts.toml"
    section = f'[domains."{domain}"]\nranges = ["price"]\n' if domain else ""
    path.write_text(f'{section}table = "{file_name}"\n{COLUMNS}{settings}', encoding="utf-8")
    return path


def read_column(task_path, column):
    task_file = TaskFile(task_path)
    rows = read_tables(task_file, task_file.get_table_paths(None))["hut"].rows
    return [row.get(column) for row in rows]


def read_prices(directory, cells, settings="", delimiter=";"):
    rows = [HEADER, *([f"hut {i}", "north", f'"{cell}"', "a"] for i, cell in enumerate(cells))]
    path = write_task(directory, "\n".join(map(delimiter.join, rows)), settings)
    return list(map(parse_number, read_column(path, "price")))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12.5", "1200"], [12.5, 1200]),
        (["$12.50", "$1,200.00", "7"], [12.5, 1200, 7]),
        (["12,50 €", "1.200,00 €"], [12.5, 1200]),
        (["12,5", "1.200"], [12.5, 1200]),
        (["12.5 euro", "1 200 euros"], [12.5, 1200]),
        (["12.500 €", "1.200.000 €"], [12_500, 1_200_000]),
        (["0.125", "1.125"], [0.125, 1.125]),
        (["£1,200", "£950"], [1200, 950]),
        (["1½", "2 ¼", "¾", "3"], [1.5, 2.25, 0.75, 3]),
        (["US$71", "US$ 158", "-US$3", "US$-4"], [71, 158, -3, -4]),
        (["R$ 1.200,50", "R$ 8"], [1200.5, 8]),
        (["Rs. 500", "Rs 1,20,000"], [500, 120_000]),
        (["SEK 90", "120 sek"], [90, 120]),
        (["$5 pp", "$7 pp"], [5, 7]),
        (["50 m²", "75 m2"], [50, 75]),
        (["4/5", "3.5/5"], [4, 3.5]),
        (["1.5E+03", "2e3", "- .5"], [1500, 2000, -0.5]),
    ],
)
def test_range_cells_are_parsed(tmp_path, cells, expected):
    assert read_prices(tmp_path, cells) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        *(
            (["10", cell], f"'{cell}' is not one number")
            for cell in ("free", "10-20", "from 5", "1/2", "1 1/2", "10²", "5x3", "35€99", "1.5½")
        ),
        (["500 m", "2 km"], "'500 m' and '2 km' are not in one unit"),
        (["900", "1.2k"], "not in one unit"),
        (["$5 pp", "€50 pp", "£7 pp"], "not in one unit"),
        (["US$5", "A$5"], "not in one unit"),
        (["$5", "$70/week"], "not in one unit"),
        (["1,5", "2.5"], "decimal commas, and a decimal point in '2.5'"),
        (["950", "1.200"], "'1.200' may mark thousands"),
        (["12.500 €", "18.900 €"], "'12.500 €' may mark thousands or decimals.*decimal = "),
        (["1,125", "2,250"], "'1,125' may mark thousands"),
    ],
)
def test_ambiguous_range_column_is_rejected(tmp_path, cells, message):
    with pytest.raises(InputError, match=f"huts.csv: the column 'price' .*{message}"):
        read_prices(tmp_path, cells)


def test_decimal_setting_resolves_the_separator(tmp_path):
    assert read_prices(tmp_path, ["12.500 €"], 'decimal = ","') == [12_500]
    assert read_prices(tmp_path, ["12.500 €"], 'decimal = "."') == [12.5]
    assert read_prices(tmp_path, ["1,125"], 'decimal = ","') == [1.125]
    assert read_prices(tmp_path, ["1,125"], delimiter=",") == [1125]
    with pytest.raises(InputError, match=r"decimal=',' does not match '2.5'"):
        read_prices(tmp_path, ["2.5"], 'decimal = ","')


def test_json_numbers_always_have_a_decimal_point(tmp_path):
    def read_json_prices(*prices):
        rows = [dict(zip(HEADER, ["Fir", "north", price, "a"], strict=True)) for price in prices]
        path = write_task(tmp_path, json.dumps(rows), file_name="huts.json")
        return list(map(parse_number, read_column(path, "price")))

    assert read_json_prices(1.125, 250, 1e-7) == [1.125, 250, 1e-7]
    assert read_json_prices(1.125, "2,5") == [1.125, 2.5]
    with pytest.raises(InputError, match="may mark thousands"):
        read_json_prices("1.125", 250)


@pytest.mark.parametrize("value", ["1" * 20_000 + " x y", "1," * 10_000 + ":", "1 " * 10_000 + "-"])
def test_long_range_value_is_rejected_quickly(tmp_path, value):
    start = time.process_time()
    assert parse_interval(value) is NO_INTERVAL
    with pytest.raises(InputError, match="'price' takes at most 100 characters, got 20,0"):
        check_range_length("price", value)
    with pytest.raises(InputError, match="is not one number"):
        read_column(write_task(tmp_path, f'{TABLE}Total,,"{value}",\n'), "name")
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    "rows",
    [
        "Total,,75,",
        "Gesamt,-,75,-",
        "合計,,75,",
        ",Total,$75.00,",
        "Total,3,75,3",
        "Total huts:,,99,",
        "Total price,,75,",
        "Total,,=SUM(C2:C4),",
        "Sum,,75,\nAverage,,25,\nMedian,,20,\nCount,,3,",
        "Source: a map,,,",
        "Prices include breakfast.,,,",
        "Exported on 2 May,,,",
        "Draft",
    ],
)
def test_total_or_note_is_skipped(tmp_path, rows):
    assert read_column(write_task(tmp_path, TABLE + rows), "name") == NAMES


def test_subtotals_and_section_headings_are_skipped(tmp_path):
    text = TABLE.replace("Cedar", "north Total,,30,\nSouth,,,\nCedar")
    text += "south Total,,45,\nGrand Total,,75,\n"
    assert read_column(write_task(tmp_path, text), "name") == NAMES


@pytest.mark.parametrize(
    "row",
    [
        "Total Fitness,,30,",
        "Total Fitness,,75,",
        "Total,,20,",
        "north Total,,31,",
        "Yhteensä,,75,",
        "Total,all,75,x",
        "Source,south,30,",
        "Fir Lodge,,,",
        "Fir: The Lodge,,,",
    ],
)
def test_ambiguous_row_is_decided_by_the_task_file(tmp_path, row):
    label = row.split(",")[0]
    with pytest.raises(InputError, match=rf'row 5 .* keep_rows = \["{label}"\] .* skip_rows = '):
        read_column(write_task(tmp_path, TABLE + row), "name")
    kept = read_column(write_task(tmp_path, settings=f'keep_rows = ["{label}"]'), "name")
    skipped = read_column(write_task(tmp_path, settings=f'skip_rows = ["{label.upper()}"]'), "name")
    assert (kept, skipped) == ([*NAMES, label], NAMES)


@pytest.mark.parametrize("row", ["Dim Sum,,30,", "Total,east,30,d", "Fir,east,75,d", "Fir,,74,"])
def test_entity_that_resembles_a_total_is_kept(tmp_path, row):
    assert read_column(write_task(tmp_path, TABLE + row), "name") == [*NAMES, row.split(",")[0]]


def make_table(column, cells):
    rows = [dict(zip(HEADER, ["Fir", "north", "1", "a"], strict=True)) for _ in cells]
    rows = [row | {column: f'"{cell}"'} for row, cell in zip(rows, cells, strict=True)]
    return "\n".join(map(",".join, [HEADER, *(row.values() for row in rows)]))


@pytest.mark.parametrize("domain", ["hut", None])
@pytest.mark.parametrize(
    "cells",
    [
        ["Lake, Forest", "forest"],
        ["lake;forest", "forest, ridge"],
        ["lake/forest", "lake"],
        ["38, 40", "40"],
    ],
)
def test_ambiguous_undeclared_list_is_rejected(tmp_path, cells, domain):
    with pytest.raises(InputError, match=r"column 'area' appears to hold.*lists = .*single_valued"):
        open_task(write_task(tmp_path, make_table("area", cells), domain=domain))
    assert read_column(write_task(tmp_path, settings='single_valued = ["Area"]'), "area") == cells


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("area", ["1 Fell Road, Keld", "Flat 2, 1 Fell Road, Keld", "Keld"]),
        ("area", ["Salem, Oregon", "Bend, Oregon", "Salem, Ohio", "New York, New York"]),
        ("area", ["Washington, DC", "Seattle, Washington", "Bend, Oregon", "Kent, Ohio"]),
        ("area", ["1,200", "200", "24/7", "7"]),
        ("link", ["lake, forest", "forest"]),
    ],
)
def test_values_with_commas_are_not_lists(tmp_path, column, cells):
    assert read_column(write_task(tmp_path, make_table(column, cells)), column) == cells


@pytest.mark.parametrize("domain", ["hut", None])
def test_requested_value_keeps_the_case_of_its_row(tmp_path, domain):
    text = "name,area,price,link\nAlder,north,1,x.io/aB\nBirch,NORTH,2,x.io/Ab\nFir,south,3,NORTH\n"
    task = open_task(write_task(tmp_path, text, domain=domain))
    for area, price, expected in [
        ("north", 1, "x.io/aB"),
        ("North", 2, "x.io/Ab"),
        ("south", 3, "NORTH"),
    ]:
        goal = {"info": {"area": area, "price": price}, "reqt": ["link"]}
        pool = create_pool(task, {domain or "huts": goal})
        acts = [
            act for _, turn in record_transcript(task, pool, get_expert_actions) for act in turn
        ]
        assert {act[3] for act in acts if act[2] == "link"} - {"?"} == {expected}
        assert compute_scores(task, pool, get_expert_actions)["success"] == 1


@pytest.mark.parametrize("domain", ["होटल", "ร้าน", "نصف\u200cشب"])
def test_domain_name_may_have_combining_marks(tmp_path, domain):
    task = open_task(write_task(tmp_path, TABLE, domain=domain))
    pool = create_pool(task, {domain: {"info": {"area": "south"}, "reqt": ["link"]}})
    assert compute_scores(task, pool, get_expert_actions)["success"] == 1
    assert parse_acts(f"{domain}-request(link)", "other") == [["request", domain, "link", "?"]]


def test_trailing_period_does_not_make_another_value(tmp_path):
    path = write_task(tmp_path, make_table("area", ["North.", "north", "Fell Rd."]))
    assert read_column(path, "area") == ["North", "north", "Fell Rd."]


def write_workbook(directory, sheets, settings="", edit=None, domain="hut"):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(sheet)
    workbook.save(directory / "huts.xlsx")
    return write_task(directory, None, settings, "huts.xlsx", domain)


SHEET = [
    HEADER,
    ["Alder", "north", 10, "a"],
    ["Birch", "north", 20, "b"],
    ["Cedar", "south", 45, "c"],
]


@pytest.mark.parametrize("domain", ["hut", None])
def test_workbook_gives_the_same_task_as_csv(tmp_path, domain):
    rows = [["Our huts"], [], *SHEET, [], ["Total", None, "=SUM(C4:C6)"]]
    sheets = {"About": [["Prices of 2025"]], "Huts": [[None, *row] for row in rows]}
    path = write_workbook(tmp_path, sheets, edit=lambda s: s.merge_cells("C4:C5"), domain=domain)
    actual = open_task(path)
    expected = open_task(write_task(tmp_path, TABLE, domain=domain))
    assert list(actual.iter_known_values()) == list(expected.iter_known_values())
    assert read_column(write_task(tmp_path, file_name="huts.xlsx"), "area")[1] == "north"


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (447700900123, "General", "447700900123"),
        (0.1 + 0.2, "General", "0.3"),
        (1234, "00000", "01234"),
        (5550101, r"000\-0000", "555-0101"),
        (1200, "0", "1200"),
        (1200.5, "#,##0", "1200.5"),
        (0.15, "0%", "15%"),
        (-12.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "-$12.50"),
        (12.5, "#,##0.00\\ [$€-407]", "12.50 €"),
        (12.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$12.50"),
        (3, '0 "kg"', "3 kg"),
        (1500, '0.0,"k"', "1500"),
        (1.5, "# ?/?", "1.5"),
        (1500, "0.00E+00", "1500"),
        (True, "General", "yes"),
        ("#REF!", "General", None),
        (datetime.time(9, 30), "h:mm AM/PM", "09:30"),
        (datetime.timedelta(hours=24, minutes=10), "[h]:mm", "24:10"),
        (datetime.date(2025, 1, 2), "dd/mm/yyyy", "2025-01-02"),
        (datetime.datetime(2025, 1, 2, 10), "dd/mm/yyyy hh:mm", "2025-01-02 10:00"),
    ],
)
def test_workbook_cell_is_converted_to_text(tmp_path, value, number_format, expected):
    def set_cell(sheet):
        sheet["D2"].value, sheet["D2"].number_format = value, number_format

    assert read_column(write_workbook(tmp_path, {"A": SHEET}, edit=set_cell), "link")[0] == expected


def test_workbook_number_is_not_ambiguous(tmp_path):
    rows = [HEADER, ["Alder", "north", 1.125, "a"], ["Birch", "north", 250, "b"]]
    assert read_column(write_workbook(tmp_path, {"A": rows}), "price") == ["1.125", "250"]


def test_formula_needs_a_stored_result(tmp_path):
    path = write_workbook(tmp_path, {"A": [HEADER, ["Alder", "north", "=2*6", "a"]]})
    with pytest.raises(InputError, match=r"row 2, column 'price': the formula =2\*6 has no stored"):
        read_column(path, "price")
    with zipfile.ZipFile(tmp_path / "huts.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(tmp_path / "huts.xlsx", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"</f>", b"</f><v>12</v>"))
    assert read_column(path, "price") == ["12"]


def test_sheet_setting_selects_among_several_tables(tmp_path):
    sheets = {"Summer": SHEET, "Winter": SHEET[:2]}
    assert read_column(write_workbook(tmp_path, sheets, 'sheet = "winter"'), "name") == ["Alder"]
    with pytest.raises(InputError, match=r"Set `sheet` .* \['Summer', 'Winter'\]"):
        read_column(write_workbook(tmp_path, sheets), "name")
    with pytest.raises(InputError, match=r"unknown sheet 'Wintr'. Did you mean 'Winter'"):
        read_column(write_workbook(tmp_path, sheets, 'sheet = "Wintr"'), "name")


@pytest.mark.parametrize(
    ("file_name", "settings", "message"),
    [
        ("huts.xlsx", "", "expected an .xlsx workbook"),
        ("huts.ods", "", "got .ods. Save it as .xlsx"),
        ("huts.csv", 'sheet = "A"', "sheet='A' requires an .xlsx table"),
        ("huts.json", 'skip_rows = ["A"]', "skip_rows requires a CSV or .xlsx table"),
    ],
)
def test_invalid_file_type_is_rejected(tmp_path, file_name, settings, message):
    with pytest.raises(InputError, match=message):
        read_column(write_task(tmp_path, TABLE, settings, file_name), "name")


def test_oversized_workbook_is_rejected(tmp_path, monkeypatch):
    path = write_workbook(tmp_path, {"A": SHEET}, edit=lambda s: s.cell(1_000_000, 16_000, "x"))
    with pytest.raises(InputError, match="the limit is 2,000,000 cells"):
        read_column(path, "name")
    monkeypatch.setattr(spreadsheet, "MAX_UNCOMPRESSED_BYTES", 1_000)
    with pytest.raises(InputError, match="bytes uncompressed, and the limit is 1,000"):
        read_column(path, "name")
