"""Shapes of references that subsetting tools are known to get wrong."""

from connections.stores.files.reader import FileReader
from connections.stores.sql.reader import SqlReader
from tests.support.subset_sources import reference, subset_job, tags


def test_overlapping_cycles_and_two_self_references_bring_only_what_is_needed(lite):
    source = lite.source("""
        CREATE TABLE staff (id INTEGER PRIMARY KEY, tag TEXT, boss INT REFERENCES staff, mentor INT REFERENCES staff,
            team INT REFERENCES team);
        CREATE TABLE team (id INTEGER PRIMARY KEY, tag TEXT, head INT REFERENCES staff, site INT REFERENCES site);
        CREATE TABLE site (id INTEGER PRIMARY KEY, tag TEXT, warden INT REFERENCES staff);
        INSERT INTO staff VALUES (1, 'start', 2, 3, 1), (2, 'boss', 2, 1, NULL), (3, 'mentor', NULL, NULL, NULL),
            (4, 'head', NULL, NULL, 1), (5, 'warden', NULL, NULL, NULL), (6, 'junior', 1, 1, 1), (7, 'far', 6, 6, 2);
        INSERT INTO team VALUES (1, 'own', 4, 1), (2, 'other', 7, 1), (3, 'led', 1, NULL);
        INSERT INTO site VALUES (1, 'here', 5), (2, 'there', 7)""")

    target = lite.copy(source, {"start": {"staff": "id = 1"}})

    assert tags(target, "staff", "team", "site") == "boss head mentor start warden led own here"
    assert not target.rows("PRAGMA foreign_key_check")


def test_composite_keys_of_every_shape(db):
    source = db.source("""
        CREATE TABLE account (id int PRIMARY KEY, tag text, bank int NOT NULL, code varchar(9) NOT NULL,
            UNIQUE (bank, code));
        CREATE TABLE transfer (tag text, bank int, code varchar(9), payee int,
            FOREIGN KEY (bank, code) REFERENCES account (bank, code), FOREIGN KEY (payee) REFERENCES account (id));
        CREATE TABLE statement (account int, year int, tag text, PRIMARY KEY (account, year),
            FOREIGN KEY (account) REFERENCES account (id));
        CREATE TABLE page (year int, account int, tag text,
            FOREIGN KEY (account, year) REFERENCES statement (account, year));
        INSERT INTO account VALUES (1, 'start', 1, 'a'), (2, 'start2', 2, 'b'), (3, 'crossed', 1, 'b'),
            (4, 'payee', 4, 'd'), (5, 'payer', 5, 'e');
        INSERT INTO transfer VALUES ('out', 1, 'a', 4), ('out', 1, 'a', 4), ('in', 5, 'e', 2), ('crossed', 1, 'b', 3),
            ('half', 1, NULL, NULL), ('half_in', NULL, 'b', 1);
        INSERT INTO statement VALUES (1, 2, 'own'), (2, 1, 'own2'), (4, 1, 'payees');
        INSERT INTO page VALUES (2, 1, 'own'), (1, 4, 'payees'), (NULL, 1, 'half')""")

    target = db.copy(source, {"start": {"account": "id IN (1, 2)"}})

    assert tags(target, "account") == "payee payer start start2"
    assert tags(target, "transfer") == "half_in in out out"
    assert tags(target, "statement", "page") == "own own2 own"


BLOG = """
    CREATE TABLE author (id INTEGER PRIMARY KEY, tag TEXT);
    CREATE TABLE post (id INTEGER PRIMARY KEY, tag TEXT, author INT REFERENCES author);
    CREATE TABLE topic (id INTEGER PRIMARY KEY, tag TEXT);
    CREATE TABLE remark (id INTEGER PRIMARY KEY, tag TEXT, kind TEXT, about INT);
    CREATE TABLE biography (tag TEXT, author INT REFERENCES author);
    INSERT INTO author VALUES (1, 'a1'), (2, 'a2');
    INSERT INTO post VALUES (1, 'p1', 2), (2, 'p2', 1), (3, 'p3', 1);
    INSERT INTO topic VALUES (1, 't1'), (2, 't2');
    INSERT INTO biography VALUES ('b1', 1), ('b2', 2);
    INSERT INTO remark VALUES (1, 'on_a1', 'author', 1), (2, 'on_a2', 'author', 2), (3, 'on_p1', 'post', 1),
        (4, 'on_p2', 'post', 2), (5, 'on_t2', 'topic', 2), (6, 'on_nothing', NULL, 1)"""
REMARKS = [reference("remark.about", f"{kind}.id", f"kind = '{kind}'") for kind in ("author", "post", "topic")]


def test_a_polymorphic_reference_keeps_the_children_of_each_parent(lite):
    target = lite.copy(lite.source(BLOG), {"start": {"author": "id = 1"}}, references=REMARKS)
    assert tags(target, "post", "topic", "remark") == "p2 p3 t1 t2 on_a1 on_nothing on_p2 on_t2"


def test_a_start_in_the_middle_brings_its_parents_but_not_their_other_children(lite):
    subset = {"start": {"post": "id = 2"}, "needed": ["author", "biography"]}
    target = lite.copy(lite.source(BLOG), subset, references=REMARKS[1:])
    assert tags(target, "author", "post", "biography") == "a1 p2"


def test_exclusion_passes_through_a_table_that_is_copied_empty(lite):
    source = lite.source("""
        CREATE TABLE person (id INTEGER PRIMARY KEY, tag TEXT);
        CREATE TABLE visit (id INTEGER PRIMARY KEY, person INT);
        CREATE TABLE click (tag TEXT, visit INT);
        INSERT INTO person VALUES (1, 'stays'), (2, 'erased');
        INSERT INTO visit VALUES (10, 1), (20, 2);
        INSERT INTO click VALUES ('stays', 10), ('erased', 20)""")
    references = [reference("visit.person", "person.id"), reference("click.visit", "visit.id")]

    target = lite.copy(source, {"exclude": {"person": "id = 2"}}, {"visit": "empty"}, references)

    assert tags(target, "person", "click") == "stays stays"


def rows_read_by(monkeypatch, reader):
    counts = []
    read = reader.read

    def counting(self, scan):
        for cells in read(self, scan):
            counts.append(cells.height)
            yield cells

    monkeypatch.setattr(reader, "read", counting)
    return counts


def test_tables_are_filtered_before_they_are_read(lite, monkeypatch):
    source = lite.source("""
        CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE sale (id INTEGER PRIMARY KEY, person INT REFERENCES person, tag TEXT);
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 5000)
        INSERT INTO person SELECT n, 'Wilhelmina' FROM numbers;
        INSERT INTO sale SELECT id, id, iif(id = 7, '-', 'Only other rows have text') FROM person""")
    job = lite.job(source, {"start": {"person": "id = 7"}}, {"person": {"name": "first_name"}})
    run = lite.world.approve(lite.world.request(job))
    counts = rows_read_by(monkeypatch, SqlReader)

    lite.world.perform(run)

    assert tags(lite.last_target, "sale") == "-"
    assert sum(counts) < 20


def test_a_deep_chain_in_a_file_is_not_read_again_for_each_step(world, monkeypatch):
    lines = "".join(f"{n},{n - 1}\n" for n in range(1, 201))
    source = world.folder({"chain.csv": f"id,previous\n{lines}"})
    target = world.folder()
    subset = {"start": {"chain.csv": "id = 150"}}
    job = subset_job(world, source, target, subset, references=[reference("chain.csv.previous", "chain.csv.id")])
    counts = rows_read_by(monkeypatch, FileReader)

    world.succeed(job)

    assert [int(row["id"]) for row in target.rows("chain.csv")] == list(range(1, 151))
    assert len(counts) < 15
