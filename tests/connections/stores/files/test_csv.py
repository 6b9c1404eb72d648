"""Files as people save them."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connections.stores.files.formats.csv.marks import Marks
from connections.stores.files.formats.csv.records import read_records
from connections.stores.files.formats.text import SAMPLE_SIZE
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
        ("Priyanka Canary,Diabetes\nOlu Adebayo,Asthma\n", "it may be data"),
        ("Canary,South,gout\nMoss,West,angina\n", "p.csv, line 1: nothing shows that this row names the columns"),
        ("canary,south,gout\nmoss,west,angina\n", "it may be data"),
        ("Canary,gout,phone first\nMoss,angina,\n", "it may be data"),
        ("Canary,unknown\nMoss,45\nHart,61\n", "it may be data"),
        ("Canary,Mobile\nMoss,Landline\n", "it may be data"),
        ("Canary,Rose Cottage\nMoss,12 High Street\n", "it may be data"),
        ("Canary\nMoss\n", "it may be data"),
        ("name,ward,\nLind,North,\n,,\nCanary,South,phone first\nMoss,West,\n", "line 4: this row has more cells"),
        ("name,ward,\nLind,North,\n,,\nCanary,South,later\nMoss,West,3\n", "could each be the header"),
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


def details_of(run):
    return {check["name"]: check["detail"] for check in run.checks}


def test_a_row_below_an_empty_one_is_no_header(copy):
    above, below = "surname,ward,diagnosis,\n" + "Lind,North,asthma,\n" * 6, "Quill,South,gout,phone first\n"
    rules = {"p.csv": kept("surname", "ward", "diagnosis", "column 4")}
    assert copy(above + ",,,\n" + below, rules).decode() == above + below


@pytest.mark.parametrize("header", ["Name,Hobby", "Person,Town", "owner_ref,petType_a", "wer,was"])
def test_a_table_of_words_has_a_header_if_its_names_show_it(copy, header):
    text = f"{header}\nLind,Chess\n"
    assert copy(text, {"p.csv": kept(*header.split(","))}).decode() == text


def test_a_header_in_doubt_can_be_declared_and_appended_to(world):
    source, target = world.folder({"p.csv": "Animal,Sound\nDog,Bark\n"}), world.folder()
    job = world.job(source.url + "?header=1", target, {"p.csv": kept("Animal", "Sound")}, load="append")
    world.succeed(job)
    world.succeed(job)
    assert target.read("p.csv") == b"Animal,Sound\nDog,Bark\nDog,Bark\n"


@pytest.mark.parametrize("first", ["#1003", "Page Hamilton", "Total Wine", "Count Basie", "Printed mugs", "End", "-"])
def test_a_closing_row_with_one_value_is_a_row(copy, first):
    text = f"name,n\nBo,1\n{first},\n"
    assert copy(text, {"p.csv": kept("name", "n")}).decode() == text


@pytest.mark.parametrize("end", ["Total,,30\n", ",Grand total:,30\nExported by Ida\n", "Subtotal,,30\n3,Al,5\n"])
def test_a_row_of_totals_is_refused_before_approval(world, end):
    source = world.folder({"p.csv": "id,name,paid\n1,Bo,10\n2,Li,20\n" + end})
    assert "p.csv, line 4: this looks like a row of totals" in world.refusal(source, world.folder(), {})


def test_totals_far_down_fail_the_run_until_the_address_says_what_they_are(world, copy):
    rows, rules = "name,paid\n" + "Bo,10\n" * 50_000, {"p.csv": kept("name", "paid")}
    text = rows + "Total,500000\n"
    assert "line 50002: this looks like" in world.failure(world.folder({"p.csv": text}), world.folder(), rules)
    assert copy(text, rules, "?trailer=1").decode() == rows
    assert copy(text, rules, "?trailer=0").decode() == text


def test_the_evidence_counts_every_line_that_is_left_out(world):
    text = "Weights\n\nname,weight,height\n,kg,(cm)\nBo,70,180\n,,\nLi,60,170\nExported by Ida\n"
    source, target = world.folder({"p.csv": text, "q.csv": "n\n1\n"}), world.folder()
    run = world.mask(source, target, {"p.csv": kept("name", "weight", "height"), "q.csv": kept("n")})
    assert target.read("p.csv") == b"name,weight,height\nBo,70,180\nLi,60,170\n"
    assert details_of(run)["Lines left out"] == "p.csv: 2 above the first row, 2 empty, 1 after the last row."


@pytest.mark.parametrize(
    ("end", "encoding"),
    [("é".encode(), "utf-8"), ("é,\nx".encode() + b"x" * SAMPLE_SIZE + b"\xe9", "cp1252")],
    ids=[1, 2],
)
def test_the_whole_file_decides_its_encoding_wherever_a_block_ends(world, end, encoding):
    content = b"a,b\n".ljust(SAMPLE_SIZE - 1, b"x") + end + b",y\n"
    run = world.request(world.job(world.folder({"p.csv": content}), world.folder(), {"p.csv": kept("a", "b")}))
    assert run.notes.remarks["p.csv"].startswith(encoding)


def test_the_approver_and_the_evidence_are_told_of_formulas(world):
    source = world.folder({"p.csv": 'phone,note\n+44 (20) 1,=1+1\n-5,"@SUM(A1,A2)"\n'})
    rules = {"p.csv": kept("phone", "note")}
    run = world.mask(source, world.folder(), rules)
    assert "There are formulas, such as =1+1, in p.csv.note." in str(run.notes.warnings)
    assert details_of(run)["Formulas"].endswith("p.csv: 2.")
    harmless = world.mask(source, world.folder().url + "?format=xlsx", rules)
    assert "formulas" not in str(harmless.notes.warnings) + str(harmless.checks)
