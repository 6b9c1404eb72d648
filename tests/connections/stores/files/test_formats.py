"""What is particular to Parquet, JSON Lines, Excel and fixed width."""

import io
import json
import re
import uuid
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.comments import Comment
from openpyxl.workbook.defined_name import DefinedName

from connections.catalogue import selection
from connections.opening import read_source
from connections.stores.files.formats import jsonl, text
from connections.stores.reading import BATCH_BYTES, TableScan
from tests.support.world import kept

MAIL = "canary.quill@northmail.org"
MOMENT = datetime(2024, 3, 17, 10, 0, 0, 120000, UTC)
ARRAYS = {
    "tiny": pa.array([-128, 0, None], pa.int8()),
    "huge": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "real": pa.array([0.1, float("-inf"), None], pa.float32()),
    "double": pa.array([0.1 + 0.2, 1e300, None]),
    "money": pa.array([Decimal("100.00"), Decimal("-1E-9"), None], pa.decimal128(20, 9)),
    "wide": pa.array([Decimal(10**45), Decimal("1E-9"), None], pa.decimal256(60, 9)),
    "flag": pa.array([True, False, None]),
    "day": pa.array([date(9999, 12, 31), date(1, 1, 1), None]),
    "clock": pa.array([time(10, 0), time(1, 2, 3, 400000), None], pa.time32("ms")),
    "nanos": pa.array([1_700_000_000_123_456_789, 0, None], pa.timestamp("ns")),
    "zoned": pa.array([MOMENT, MOMENT, None], pa.timestamp("ms", "Europe/Paris")),
    "span": pa.array([timedelta(days=2), timedelta(0), None]),
    "bytes": pa.array([b"\x00\xff", b"", None]),
    "uuid": pa.array([uuid.UUID(int=77).bytes, uuid.UUID(int=0).bytes, None], pa.uuid()),
    "nothing": pa.nulls(3),
    "a.b": pa.array(["", " x ", None]),
    "tags": pa.array([['a"\n', None], [], None]),
    "deep": pa.array([{"at": MOMENT, "in": [{"n": 2**62 + 1, "ok": True}]}, {"at": None, "in": None}, None]),
    "map": pa.array([[(1, 1.5)], None, [(2, None), (3, 0.25)]], pa.map_(pa.int32(), pa.float64())),
}


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def table_in(content):
    return pq.ParquetFile(io.BytesIO(content)).read()


def workbook(rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def calculated(content, result):
    """As a spreadsheet saves it, with a result beside each formula."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>%d</v>" % result, old.read(name)))
    return file.getvalue()


def sheets_in(content):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(io.BytesIO(content))}


@pytest.fixture
def copy(world):
    def make(name, content, rules, address="", table=None):
        target = world.folder()
        world.mask(world.folder({name: content}).url + address, target, {table or name: rules})
        return target.read(name)

    return make


def test_parquet_keeps_every_type_and_value(copy):
    original = parquet(pa.table(ARRAYS), row_group_size=2)
    assert table_in(copy("t.parquet", original, kept(*ARRAYS))).equals(table_in(original))


def test_parquet_carries_no_original_beside_its_values(copy):
    unused = pa.DictionaryArray.from_arrays([0], ["plain", MAIL])
    inner = pa.struct([pa.field("mail", pa.string(), metadata={"example": MAIL})])
    fields = [pa.field("mail", pa.string(), metadata={"max": MAIL}), ("kind", unused.type), ("more", inner)]
    original = pa.table([[MAIL], unused, [{"mail": MAIL}]], pa.schema(fields, {"pandas": MAIL}))
    rules = kept("kind", mail="email", more={"technique": "json", "paths": {"$.mail": "email"}})

    copied = copy("t.parquet", parquet(original), rules)

    [row] = (table := table_in(copied)).to_pylist()
    assert row["mail"] == row["more"]["mail"] != MAIL
    assert b"canary" not in copied
    assert "canary" not in table.schema.to_string(truncate_metadata=False)


def test_a_databases_types_reach_parquet_and_come_back(world, postgres):
    source = postgres.database("""CREATE TABLE t AS SELECT 7::int2 a, 2^40::int8 b, 4.50::numeric(6,2) c, true d,
        '2024-03-17 10:00:00.5+02'::timestamptz e, '\\x00ff'::bytea f, '10:30'::time g, date '2024-03-17' h""")
    folder, back, rules = world.folder(), postgres.target(), kept(*"abcdefgh")
    world.mask(source, folder.url + "?format=parquet", {"public.t": rules})
    content = folder.read("public.t.parquet")
    world.mask(world.folder({"t.parquet": content}), back, {"t.parquet": rules})

    assert [tuple(row.values()) for row in table_in(content).to_pylist()] == source.rows("TABLE t")
    assert back.rows("TABLE t") == source.rows("TABLE t")


def test_a_number_that_parquet_would_round_fails_the_run(world, postgres):
    source, target = postgres.database("CREATE TABLE t AS SELECT 1e-30::numeric n"), world.folder()
    assert "would be rounded" in world.failure(source, target.url + "?format=parquet", {"public.t": kept("n")})
    assert target.contents() == {}


def test_json_keeps_spellings_and_absent_keys(copy):
    lines = (
        '{"n":1.50,"id":"007","in":{"a": [1e3, "}\\",:"], "b":{}},"ok":true}\n'
        '{"n":123456789012345678901234567890,"id":7,"in":null}\n'
        '{"id":"\\u00e9\\n","in":[]}\n{}\n'
    )
    saved = "\ufeff" + lines.replace("\n{", "\r\n\n { ")
    assert copy("t.jsonl", saved, kept("n", "id", "in", "ok")).decode() == lines


def test_a_masked_json_value_keeps_its_type(copy):
    lines = '{"id":"4711","n":4711.0,"m":"a\\u0040northmail.org"}\n{"id":4711,"n":null}\n'
    copied = copy("t.jsonl", lines, {"id": "key", "n": "key", "m": "email"})
    first, second = sorted(map(json.loads, copied.splitlines()), key=len, reverse=True)
    assert first["n"] == second["id"] != 4711
    assert first["id"] == str(first["n"])
    assert second == {"id": first["n"], "n": None}
    assert "@example" in first["m"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"a":"x","late":"Canary"}', "line 41: the key late is new"),
        (f'{{"{MAIL}":1}}', "line 41: a key is new"),
        ('{"a":{"name":"Canary"}}', "line 41: a is not a JSON string"),
        ('{"a":"x","\\u0061":"Canary"}', "line 41: the object has a key twice"),
        ('{"a":"x"} {"a":"Canary"}', "line 41: this is not one whole"),
        ('["Canary"]', "line 41: this is not one whole"),
    ],
)
def test_what_comes_late_in_json_stops_the_run(world, monkeypatch, line, said):
    monkeypatch.setattr(text, "BATCH_BYTES", 100)
    monkeypatch.setattr(jsonl, "_SAMPLED_BATCHES", 1)
    source, target = world.folder({"t.jsonl": '{"a":"x"}\n' * 40 + line}), world.folder()
    problem = world.failure(source, target, {"t.jsonl": kept("a")})
    assert said in problem
    assert "canary" not in problem.lower()
    assert target.contents() == {}


def test_a_workbook_carries_values_alone(world):
    def hide_things(book):
        sheet = book.active
        sheet["A4"].comment, sheet["B4"].hyperlink = Comment(MAIL, MAIL), f"mailto:{MAIL}"
        sheet["C5"].data_type, sheet.oddHeader.center.text, book.properties.creator = "s", MAIL, MAIL
        book.defined_names["who"] = DefinedName("who", attr_text=f'"{MAIL}"')
        book.create_sheet("Secret").append([MAIL])
        book["Secret"].sheet_state = "veryHidden"
        book.create_sheet("R&D").append(["n"])

    rows = [[f"Report for {MAIL}"], [], ["id", "mail", "note"], [4711, MAIL, f'=IF(1,"{MAIL}")'], [4712, None, "=1+1"]]
    source, target = (
        world.folder({"b.xlsx": calculated(workbook([*rows, [], ["Exported by Canary"]], hide_things), 5)}),
        world.folder(),
    )

    run = world.mask(source, target, {"b.xlsx#Sheet": kept("id", "note", mail="email"), "b.xlsx#R&D": kept("n")})

    sheets = sheets_in(target.read("b.xlsx"))
    assert sheets == {
        "Sheet": [("id", "mail", "note"), (4711, sheets["Sheet"][1][1], 5), (4712, None, "=1+1")],
        "R&D": [("n",)],
    }
    with zipfile.ZipFile(target.path / "b.xlsx") as package:
        unpacked = b"".join(map(package.read, package.namelist())).lower()
    assert b"canary" not in unpacked
    assert b"<f>" not in unpacked
    assert "Not copied: b.xlsx#Secret" in str(run.notes.warnings)


def test_cells_keep_their_types(copy):
    values = [0.1, 1e-7, -3, True, MOMENT.replace(tzinfo=None), time(9, 30), "007", "12", "true", " <a>&\n", '"q"']
    original = workbook([["value", "n"], *([value, 1] for value in values)])
    assert sheets_in(copy("b.xlsx", original, kept("value", "n"), table="b.xlsx#Sheet")) == sheets_in(original)


def test_what_excel_would_change_is_written_as_text(world, postgres):
    query = "SELECT 1234567890123456789 a, date '1850-01-02' b, E'\\x01_x0041_\\r' c, 12.5 d"
    source, folder, back = postgres.database(f"CREATE TABLE t AS {query}"), world.folder(), world.folder()
    world.mask(source, folder.url + "?format=xlsx", {"public.t": kept(*"abcd")})
    content = folder.read("public.t.xlsx")
    world.mask(world.folder({"b.xlsx": content}), back.url + "?format=csv", {"b.xlsx#t": kept(*"abcd")})

    assert [type(value) for value in sheets_in(content)["t"][1]] == [str, str, str, float]
    assert back.read("b.t.csv") == b'a,b,c,d\n1234567890123456789,1850-01-02,"\x01_x0041_\r",12.5\n'


def test_a_sheet_that_the_plan_does_not_name_is_not_lost(world):
    source, target = world.folder({"t.csv": "n\n1\n"}), world.folder({"b.xlsx": workbook([["ours"]])})
    options = {"load": "replace", "target_tables": {"t.csv": "b.xlsx#New"}}
    assert "would lose b.xlsx#Sheet" in world.refusal(source, target, {"t.csv": kept("n")}, **options)


def bomb():
    with zipfile.ZipFile(file := io.BytesIO(workbook([["n"]])), "a", zipfile.ZIP_DEFLATED) as package:
        package.writestr("xl/worksheets/sheet9.xml", b" " * 2**25)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("b.xlsx", bomb, "unpacks to more than"),
        ("b.xlsx", lambda: b"Canary", "cannot be read as an Excel workbook"),
        ("b.xlsx", lambda: workbook([[MAIL, "x"]]), "looks like data"),
        ("b.xlsx", lambda: workbook([["Canary", "gout"], ["Moss", "angina"]]), "it may be data"),
        ("b.xlsx", lambda: workbook([["name", "n"], ["Canary", 1], ["Total", 1]]), "line 3: this looks like a row of"),
        ("b.xlsx", lambda: workbook([["n"], ['=LEN("Canary")']]), "saved without their results"),
        ("t.parquet", lambda: b"PAR1Canary", "cannot be read as Parquet"),
        ("t.parquet", lambda: parquet(pa.table({MAIL: [1]})), "looks like a person's data"),
        ("t.jsonl", lambda: json.dumps({MAIL: 1}), "looks like a person's data"),
        ("t.fwf", lambda: "Canary", "Declare its columns"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_without_its_content(world, name, content, said):
    problem = world.refusal(world.folder({name: content()}), world.folder(), {})
    assert said in problem
    assert "canary" not in problem.lower()


def test_fixed_width_keeps_alignment_and_drops_what_is_declared(copy):
    content = "HDR Canary\r\n  4711Zoë  007\r\n4711  Bo\r\n\r\nTRL Canary 2\r\n".encode("cp1252")
    copied = copy("t.dat", content, kept("name", "n", id="key"), "?columns=id:6,name:5,n:3&header=1&trailer=1")
    masked = copied.split()[3].decode("cp1252")[:4]
    assert masked != "4711"
    assert copied.decode("cp1252") == f"id    name n  \r\n  {masked}Zoë  007\r\n{masked}  Bo      \r\n"


def test_a_value_that_does_not_fit_its_width_fails_the_run(world):
    source, target = world.folder({"t.csv": "a\nCanary\n"}), world.folder()
    problem = world.failure(source, target.url + "?columns=a:5", {"t.csv": kept("a")})
    assert "t.csv.a has a value of more than 5 characters" in problem
    too_long = world.folder({"t.txt": "Canary\n"}).url + "?columns=a:5"
    assert "line 1: the row is longer" in world.failure(too_long, target, {"t.txt": kept("a")})


def test_a_sheet_keeps_the_rows_round_an_empty_one_and_at_its_end(world):
    rows = [["surname", "ward", "diagnosis"], ["Lind", "North", "flu"], [], ["Quill", "South", "gout", "phone first"]]
    source, target = world.folder({"b.xlsx": workbook([*rows, ["Page Hamilton"], ["Page 1 of 1"]])}), world.folder()
    run = world.mask(source, target, {"b.xlsx#Sheet": kept(*rows[0], "column 4")})
    assert [row[0] for row in sheets_in(target.read("b.xlsx"))["Sheet"]] == [
        "surname",
        "Lind",
        "Quill",
        "Page Hamilton",
    ]
    assert "b.xlsx#Sheet: 1 empty, 1 after the last row." in str(run.checks)


def test_the_evidence_counts_the_declared_lines_of_fixed_width(world):
    source = world.folder({"t.dat": "Title\nHDR\n4711\n\nTRL\n"}).url + "?columns=id:4&header=2&trailer=1"
    run = world.mask(source, world.folder(), {"t.dat": kept("id")})
    assert "t.dat: 1 above the first row, 1 empty, 1 after the last row." in str(run.checks)


@pytest.mark.parametrize("shape", ["plain", "list", "delta"])
def test_a_long_text_that_many_rows_share_is_read_in_small_batches(world, shape):
    texts = pa.DictionaryArray.from_arrays([None] * 1100 + [0] * 100 + [1] * 1500, ["short", "word " * 9600])
    column = pa.ListArray.from_arrays(range(len(texts) + 1), texts) if shape == "list" else texts
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"} if shape == "delta" else {}
    source = world.folder({"t.parquet": parquet(pa.table({"t": column}), store_schema=False, **options)})

    with read_source(world.job(source, world.folder(), {}).source, selection([])) as reader:
        [table] = reader.catalogue.tables
        sizes = [(batch.height, batch.estimated_size()) for batch in reader.read(TableScan(table, table.columns))]

    assert sum(rows for rows, _ in sizes) == len(texts)
    assert max(size for _, size in sizes) < 3 * BATCH_BYTES


def test_the_plan_says_what_a_table_loses_or_risks_in_a_csv_file(world, postgres):
    source = postgres.database("""CREATE TABLE t (a text, loud text GENERATED ALWAYS AS (upper(a)) STORED);
        INSERT INTO t VALUES ('=1+1')""")
    run = world.mask(source, world.folder(), {"public.t": kept("a")})
    assert "Files cannot compute columns, so the copy lacks public.t.loud." in run.notes.warnings
    assert "a spreadsheet would run any formulas" in str(run.notes.warnings)
    assert "written as they are. public.t.csv: 1." in str(run.checks)
