"""Keys of every type and spelling lead to the same rows."""

import random
import uuid

import polars as pl
import pytest

from runs.engine.subset.key_set import KeySet
from runs.models import State
from tests.support.subset_sources import check_of, reference, tags

ODD_TEXTS = ["O'Hara", "back\\slash\\", ":name :'x' %s ?", "two\nlines\n\\.\n", '{"a",b}', "NULL", "tab\t", "é😀", ""]
UUIDS = [f"'{digit * 8}-0000-4000-8000-00000000000a'" for digit in "af"]


def literal(db, text):
    return "'" + (text.replace("\\", "\\\\") if db.kind == "mariadb" else text).replace("'", "''") + "'"


def families(keys):
    """Each type gets a parent and a child table, with a row that is wanted and one that is not.

    By type, `keys` has the wanted key, the child's spelling of it, and the other key.
    """
    return ";".join(
        f"""CREATE TABLE parent{n} (id {kind} NOT NULL PRIMARY KEY, tag text);
        CREATE TABLE child{n} (id int NOT NULL PRIMARY KEY, parent {kind}, tag text,
            FOREIGN KEY (parent) REFERENCES parent{n} (id));
        INSERT INTO parent{n} VALUES ({wanted}, 'wanted'), ({other}, 'other');
        INSERT INTO child{n} VALUES (1, {spelt}, 'wanted'), (2, {other}, 'other')"""
        for n, (kind, (wanted, spelt, other)) in enumerate(keys.items())
    )


TYPES = {
    "postgres": {
        "citext": ("'nl'", "'NL'", "'de'"),
        "char(5)": ("'nl'", "'nl  '", "'nlx'"),
        "uuid": (UUIDS[0], UUIDS[0].upper(), UUIDS[1]),
        "bytea": ("'\\x005c27ff'", "'\\x005c27ff'", "'\\x00'"),
        "mood": ("'so so'", "'so so'", "'glad'"),
        "code": ("'ab'", "'ab'", "'cd'"),
        "date": ("'2024-02-29'", "'2024-02-29'", "'infinity'"),
        "timestamptz": ("'2024-02-29 10:00:00.5+02'", "'2024-02-29 08:00:00.5Z'", "'2024-02-29'"),
        "numeric": ("10.50", "10.5", "100"),
        "float8": ("0.1", "0.1", "1e300"),
    },
    "mariadb": {
        "varchar(5) COLLATE utf8mb4_general_ci": ("'nl'", "'NL '", "'de'"),
        "varchar(5) CHARACTER SET latin1": ("'é'", "'É'", "'z'"),
        "char(5)": ("'nl'", "'nl  '", "'nlx'"),
        "uuid": (UUIDS[0], UUIDS[0].upper(), UUIDS[1]),
        "binary(4)": ("X'005c27ff'", "X'005c27ff'", "X'00'"),
        "enum('2', '1')": ("'1'", "'1'", "'2'"),
        "date": ("'2024-02-29'", "'2024-02-29'", "'2024-03-01'"),
        "decimal(9, 2)": ("10.50", "10.5", "100"),
        "bigint unsigned": (2**64 - 1, 2**64 - 1, 2**64 - 2),
    },
    "sqlite": {
        "TEXT COLLATE NOCASE": ("'nl'", "'NL'", "'de'"),
        "TEXT": ("'a' || char(0) || 'b'", "'a' || char(0) || 'b'", "'a'"),
        "": (7, 7, "'x'"),
        "INT": ("'no number'", "'no number'", 7),
        "BLOB": ("X'005c27ff'", "X'005c27ff'", "X'00'"),
        "CHAR(16)": ("X'005c27ff'", "X'005c27ff'", "'x'"),
        "UUID": (UUIDS[0], UUIDS[0], UUIDS[1]),
        "DATE": ("'2024-02-29'", "'2024-02-29'", "'2024-03-01'"),
        "REAL": (2.0, 2, 0.1),
    },
}
OWN_TYPES = """CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('glad', 'so so');
    CREATE DOMAIN code AS varchar(2) CHECK (VALUE ~ '^[a-z]+$');"""


@pytest.mark.parametrize("way", ["down", "up", "exclude"])
def test_keys_of_every_type(db, way):
    numbers = range(len(TYPES[db.kind]))
    source = db.source((OWN_TYPES if db.kind == "postgres" else "") + families(TYPES[db.kind]))
    subset = {
        "down": {"start": {f"parent{n}": "tag = 'wanted'" for n in numbers}},
        "up": {"start": {f"child{n}": "id = 1" for n in numbers}, "needed": [f"parent{n}" for n in numbers]},
        "exclude": {"exclude": {f"parent{n}": "tag = 'wanted'" for n in numbers}},
    }[way]

    target = db.copy(source, subset)

    found = {kind: tags(target, f"parent{n}", f"child{n}") for n, kind in enumerate(TYPES[db.kind])}
    assert found == dict.fromkeys(found, "other other" if way == "exclude" else "wanted wanted")


def test_keys_and_literals_with_quotes_backslashes_colons_and_newlines(db):
    texts = [literal(db, text) for text in [*ODD_TEXTS, "other"]]
    rows = ", ".join(f"({text}, {text}, 'n{n}')" for n, text in enumerate(texts))
    source = db.source(f"""
        CREATE TABLE word (a varchar(30) NOT NULL PRIMARY KEY, b varchar(30), tag text, UNIQUE (a, b));
        CREATE TABLE pair (a varchar(30), b varchar(30), tag text, FOREIGN KEY (a, b) REFERENCES word (a, b));
        CREATE TABLE loose (a varchar(30), b varchar(30), tag text);
        INSERT INTO word VALUES {rows}; INSERT INTO pair VALUES {rows}; INSERT INTO loose VALUES {rows}""")
    listed = ", ".join("'" + text.replace("'", "''") + "'" for text in ODD_TEXTS)

    target = db.copy(source, {"start": {"word": f"a IN ({listed})", "loose": f"CONCAT(a, '') IN ({listed})"}})

    wanted = " ".join(f"n{n}" for n in range(len(ODD_TEXTS)))
    assert [tags(target, table) for table in ("word", "pair", "loose")] == [wanted] * 3


NOTES = """
    CREATE TABLE person (id int NOT NULL PRIMARY KEY, tag text);
    CREATE TABLE note (id int NOT NULL PRIMARY KEY, tag text, person varchar(40));
    INSERT INTO person VALUES (7, 'p7'), (8, 'p8');
    INSERT INTO note VALUES (1, 'plain', '7'), (2, 'zeros', '007'), (3, 'padded', ' +7.0 '), (4, 'eight', '8'),
        (5, 'junk', '7 OR 1=1'), (6, 'huge', '99999999999999999999999'), (7, 'blank', ''), (8, 'part', '7.5')"""


@pytest.mark.parametrize(
    ("subset", "wanted"),
    [
        ({"start": {"person": "id = 7"}}, "p7 padded plain zeros"),
        ({"exclude": {"person": "id = 7"}}, "p8 blank eight huge junk part"),
        ({"start": {"note": "id IN (2, 5, 6, 7, 8)"}, "needed": ["person"]}, "p7 blank huge junk part zeros"),
    ],
    ids=["down", "exclude", "up"],
)
def test_a_text_refers_to_a_number_in_any_spelling_and_junk_to_nothing(db, subset, wanted):
    target = db.copy(db.source(NOTES), subset, references=[reference("note.person", "person.id")])
    assert tags(target, "person", "note") == wanted


def test_texts_that_refer_to_uuids_dates_and_enums_may_be_junk(pg):
    source = pg.source(f"""{OWN_TYPES}
        CREATE TABLE device (id uuid PRIMARY KEY, tag text);
        CREATE TABLE day (id date PRIMARY KEY, tag text);
        CREATE TABLE feeling (id mood PRIMARY KEY, tag text);
        CREATE TABLE entry (tag text, device text, day text, feeling text);
        INSERT INTO device VALUES ({UUIDS[0]}, 'needed'), ({UUIDS[1]}, 'erased');
        INSERT INTO day VALUES ('2024-02-29', 'needed'), ('2024-03-01', 'other');
        INSERT INTO feeling VALUES ('glad', 'needed'), ('so so', 'other');
        INSERT INTO entry VALUES ('good', {UUIDS[0]}, '2024-02-29', 'glad'), ('junk', 'x', 'x', 'x'),
            ('erased', {UUIDS[1].upper().replace("-", "")}, NULL, NULL)""")
    parents = ["device", "day", "feeling"]
    subset = {"start": {"entry": {}}, "needed": parents, "exclude": {"device": "tag = 'erased'"}}

    target = pg.copy(source, subset, references=[reference(f"entry.{name}", f"{name}.id") for name in parents])

    assert tags(target, "entry", *parents) == "good junk needed needed needed"


def test_a_cut_keeps_a_key_that_is_spelt_otherwise_than_its_copied_parent(maria):
    source = maria.source(families({"varchar(5)": ("'nl'", "'NL'", "'de'")}))
    target = maria.copy(source, {"filter": {"parent0": "tag = 'wanted'"}, "cut": ["child0.parent"]})
    assert target.column("SELECT parent FROM child0 ORDER BY id") == ["NL", None]


def test_a_child_that_only_its_parents_collation_joins_to_an_excluded_row_does_not_get_out(lite):
    source = lite.source("""
        CREATE TABLE person (login TEXT COLLATE NOCASE NOT NULL PRIMARY KEY, tag TEXT);
        CREATE TABLE note (login TEXT, tag TEXT);
        INSERT INTO person VALUES ('ida', 'erased'), ('bo', 'stays');
        INSERT INTO note VALUES ('IDA', 'erased'), ('BO', 'stays')""")
    job = lite.job(source, {"exclude": {"person": "tag = 'erased'"}}, None, [reference("note.login", "person.login")])

    run = lite.world.attempt(job)

    assert run.state == State.FAILED
    assert "note.login refers to rows of person that the subset leaves out" in check_of(run)["detail"]
    assert not lite.last_target.path.exists()


def test_a_key_set_agrees_with_a_plain_set():
    dice = random.Random(1)
    uuids = [str(uuid.UUID(int=number)) for number in (0, 2**64, 2**128 - 1, dice.getrandbits(128))]
    pool = [*map(str, range(-50, 50)), "007", "+7", "-0", str(2**63), *uuids, uuids[2].upper(), *ODD_TEXTS]
    keys = KeySet()
    model = set()
    for _ in range(40):
        some = dice.choices(pool, k=dice.randrange(20))
        assert keys.add(pl.Series(some, dtype=pl.String)).to_list() == [key not in model for key in some]
        model.update(some)
        assert keys.contains(pl.Series([*pool, None])).to_list() == [key in model for key in [*pool, None]]
    assert len(keys) == len(model)
    assert sorted(key for batch in keys.in_batches(7) for key in batch) == sorted(model)
