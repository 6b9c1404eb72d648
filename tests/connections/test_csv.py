"""Files as people save them."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connections.stores.files.formats.csv.marks import Marks
from connections.stores.files.formats.csv.records import read_records
from tests.support.world import kept

CLEAN = 'zip,name,note\n02155,Zoë,"a, ""b""\nc"\n66044,Bo,\n'
RULES = {"p.csv": kept("zip", "note", name="first_name")}


@pytest.fixture
def copy(world):
    def make(content, rules=RULES, address=""):
        source, target = world.folder({"p.csv": content}), world.folder()
        world.mask(source.url + address, target, rules)
        return target.read("p.csv")

    return make


@pytest.fixture
def masked(copy):
    """Text with the clean file's names replaced by what they mask to."""
    zoe, bo = copy("name\nZoë\nBo\n", {"p.csv": {"name": "first_name"}}).decode().split()[1:]
    return lambda text: re.sub("Zoë|Bo", lambda name: bo if name[0] == "Bo" else zoe, text)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\nc", "\n€"), "cp1252"),
        ("\ufeff" + CLEAN.replace(",", "\t"), "utf-16-le"),
        ("\ufeff" + CLEAN, "utf-16-be"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", "|"), "utf-8"),
        ("zip;name;note\n1,5;Zoë;2,5\n3,5;Bo;4,5\n", "utf-8"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
        ('"zip","name","note"\n"02155","Zoë",""\n66044,"Bo","x"\n', "utf-8"),
        ('ZIP , Name, Note\n02155, Zoë, "a, b"\n66044, Bo, 5" tall\n', "utf-8"),
        ("zip,name,note,\n02155,Zoë,a,\n66044,Bo,b,\n", "utf-8"),
    ],
)
def test_the_copy_differs_from_its_original_in_the_masked_cells_alone(copy, masked, text, encoding):
    assert copy(text.encode(encoding)) == masked(text).encode(encoding)


@pytest.mark.parametrize(
    "text",
    [
        "Customers of Ida Quill\n\n" + CLEAN,
        "Customers,,\n,,\n" + CLEAN,
        "Customer export, March 2024\n" + CLEAN,
        "# Exported: 2024-03-01\n# By: ida\n" + CLEAN,
        "Account,12345\nFrom,2024-01-01\n\n" + CLEAN,
        "\n\n" + CLEAN + "\n  \n,,\n",
        CLEAN.replace("66044", "\n,,\n66044"),
        CLEAN + "\nTotal: 2 rows\n",
        CLEAN + "Exported by Priyanka Raghunathan,,\nGenerated March 3, 2024\n",
        "Statement for Priyanka Raghunathan,Page 1,\n" + CLEAN,
        "# exported by ida@northmail.org, 2020, all\n" + CLEAN,
        CLEAN.rstrip("\n"),
    ],
)
def test_titles_trailers_and_empty_rows_are_dropped(copy, masked, text):
    assert copy(text).decode() == masked(CLEAN)


def test_another_code_page_can_be_named(copy):
    content = "имя,n\nПётр,1\n".encode("cp1251")
    assert copy(content, {"p.csv": kept("имя", "n")}, "?encoding=cp1251") == content


def test_an_accent_far_into_the_file_still_decides_its_encoding(copy):
    content = ("a,b\n" + "plain,text\n" * 60_000 + "café,x\n").encode("cp1252")
    assert copy(content, {"p.csv": kept("a", "b")}) == content


@pytest.mark.parametrize("content", ["a,b\n", "a\nx\ny\n", 'a\nx\n"y, z"\nq;r\n', ",a\n0,x\n1,y\n"])
def test_small_files(copy, content):
    assert copy(content, {"p.csv": kept("a", "b", "column 1")}).decode() == content


def test_a_row_that_masking_empties_is_still_a_row(copy):
    assert copy("a\nx\ny\n", {"p.csv": {"a": "nullify"}}) == b'a\n""\n""\n'


def test_a_masked_value_is_quoted_where_it_needs_to_be(copy):
    copied = copy('a|b\n"Quill, Ida"|x\n', {"p.csv": kept("b", a="full_name")}).decode()
    assert [len(row) for row in csv.reader(io.StringIO(copied), delimiter="|")] == [2, 2]


def test_leading_zeros_count(copy):
    padded, plain = sorted(copy("a\n007\n7\n", {"p.csv": {"a": "key"}}).decode().split()[1:])
    assert padded == f"00{plain}" != "007"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('a,b\n"x\ny",1\nCanary\nz,2\n', "p.csv, line 4: the row has 1 cells, but the header on line 1 has 2"),
        ("a,b\nx,1\nCanary,2,3\ny,4\n", "p.csv, line 3: the row has 3 cells"),
        ("a,b\nx,1\ny,2\nCanary", "p.csv, line 4: the row has 1 cells"),
        ("a,b\nx,1\nPage\n", "p.csv, line 3: the row has 1 cells"),
        ("a,b\nx,1\nTotal: Canary\ny,2\n", "p.csv, line 3: the row has 1 cells"),
        ('a,b\n",Canary\n",y\nz,z\n', "p.csv, line 2: a quote is not closed"),
        ("a,b\nCanary,2,3\n", "p.csv, line 2: the row has 3 cells"),
        ('a,b\nx,1\n"Canary,2\ny,3\n', "p.csv, line 3: a quote is never closed"),
        ('a,b\nx,1\n"Canary,2\n"y",3\n', "p.csv, line 3: a quote is not closed"),
    ],
)
def test_a_broken_row_is_named_by_its_line_not_its_content(world, content, said):
    target = world.folder()
    problem = world.failure(world.folder({"p.csv": content}), target, {"p.csv": kept("a", "b")})
    assert said in problem
    assert "Canary" not in problem
    assert target.contents() == {}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Canary,b,canary \n1,2,3\n", "p.csv, line 1: the header has a duplicate name, in columns 1 and 3"),
        ("Canary,canary@northmail.org\nx,y@northmail.org\n", "looks like data"),
        ("Canary,529-41-8836\n", "looks like data"),
        ("17,Canary\n18,Other\n", "looks like data"),
        ("Canary,1984-03-17\nOther,1990-01-01\n", "looks like data"),
        ("Mary,Smith,Canary\nBo,Li,Other\n", "looks like data"),
        ("Ida <canary@northmail.org>,x\n", "looks like data"),
        ("Priyanka Canary,Diabetes\nOlu Adebayo,Asthma\n", "looks like data"),
        (
            "name\nCanary, Priyanka\nAdebayo, Olu\nWang, Xi\n",
            "p.csv, line 2: this row has more cells than the one above",
        ),
        ("name,city\nOlu,Canary,Aa,Bb,Cc\nXi,Wuhan,Dd,Ee,Ff\n", "p.csv, line 2: this row has more cells"),
        ("a,Canary\n".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        ("", "p.csv is empty"),
        (b"PK\x03\x04\x14\x00\x06\x00\x08\x00\x00\x00!\x00\xff\x81\x8d\x01\x02" * 9, "p.csv is not a text file"),
    ],
)
def test_a_file_without_a_usable_header_is_refused(world, content, said):
    problem = world.refusal(world.folder({"p.csv": content}), world.folder(), {})
    assert said in problem
    assert "canary" not in problem.lower()


def test_a_value_in_a_column_without_a_name_does_not_slip_through(world):
    source = world.folder({"p.csv": "a,\n" + "x,\n" * 200 + "x,Canary\n"})
    assert "values in column 2, which has no name" in world.failure(source, world.folder(), {"p.csv": kept("a")})


def test_files_in_folders_are_tables_and_other_files_are_not_copied(world):
    source, target = (
        world.folder({"2024/a.CSV": "n\n1\n", "notes.txt": "Canary", ".hidden.csv": "Canary"}),
        world.folder(),
    )
    run = world.mask(source, target, {"2024/a.csv": kept("n")})
    assert target.contents() == {"2024": False, "2024/a.CSV": b"n\n1\n"}
    assert "Not copied: notes.txt" in " ".join(run.notes.warnings)


@given(
    st.lists(st.lists(st.text('ab,"\n\r é', max_size=6), min_size=2, max_size=3), max_size=8),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 30),
)
def test_records_are_those_that_the_csv_module_reads_wherever_a_batch_ends(rows, line_break, size):
    lines = [",".join('"' + c.replace('"', '""') + '"' if set(c) & set(',"\n\r') else c for c in row) for row in rows]
    text = "".join(line + line_break for line in lines)
    parts = read_records(io.StringIO(text, newline=""), "p.csv", Marks(), size)
    found = [Marks().read(part.record(n)).to_list() for part in parts for n in range(len(part.widths))]
    assert [row for row in found if row != [""]] == rows == list(csv.reader(io.StringIO(text, newline="")))


def test_a_last_row_without_a_line_break_is_reordered_with_the_others(copy):
    text = "a\n" + "\n".join(map(str, range(10, 40)))
    assert copy(text, {"p.csv": {"a": "key"}}) == copy(text + "\n", {"p.csv": {"a": "key"}})


@pytest.mark.parametrize("header", ["Country,1/22/20,1/23/20", "Region,0-17,65+", "Sales,2023,2024"])
def test_dates_and_ranges_can_head_columns(copy, header):
    text = f"{header}\nPeru,120,340\n"
    assert copy(text, {"p.csv": kept(*header.split(","))}).decode() == text


def test_the_address_can_say_which_line_is_the_header(copy):
    assert (
        copy("Zoo\nAnimal,Sound\nDog,Bark\n", {"p.csv": kept("Animal", "Sound")}, "?header=2")
        == b"Animal,Sound\nDog,Bark\n"
    )
