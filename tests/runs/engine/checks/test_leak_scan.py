import gzip

import pytest

from runs.models import State
from tests.support.world import kept

PEOPLE = """CREATE TABLE person AS SELECT 'ida.quill' || n || '@northmail.org' AS email,
    '(617) 555-' || 1000 + n AS phone,
    '529-41-' || 8000 + n AS ssn, '411111111111' || 1000 + n AS card FROM generate_series(1, 50) n;"""
RULES = {"public.person": {"email": "email", "phone": "phone", "ssn": "ssn", "card": "nullify"}}


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ("'wrote from IDA.QUILL7@northmail.org.'", "e-mail addresses"),
        ("""'{"ida.quill7@northmail.org": 1}'::jsonb""", "e-mail addresses"),
        ("ARRAY['x', 'ida.quill7@northmail.org']", "e-mail addresses"),
        ("to_tsvector('simple', 'ida.quill7@northmail.org')", "e-mail addresses"),
        (r"E'ring\n+1 617.555.1007'", "phone numbers"),
        ("529418007", "social security numbers"),
        ("'id 529418007'", "social security numbers"),
        ("'paid by 4111 1111 1111 1007'", "card numbers"),
    ],
)
def test_a_masked_value_in_another_tables_kept_column_fails_the_run(world, postgres, value, found):
    source, target = postgres.database(f"{PEOPLE} CREATE TABLE a_log AS SELECT {value} AS entry"), postgres.target()
    said = world.failure(source, target, RULES | {"public.a_log": kept("entry")})
    assert f"public.a_log.entry holds {found}" in said
    assert "007" not in said
    assert target.is_empty()


def test_one_leak_among_many_rows_is_found(world, postgres):
    source = postgres.database(f"""{PEOPLE} CREATE TABLE z_log AS SELECT
        CASE n WHEN 187654 THEN 'ida.quill50@northmail.org' ELSE n || '@shop.test' END AS entry FROM
        generate_series(1, 200000) n""")
    assert "(1 found)" in world.failure(source, postgres.target(), RULES | {"public.z_log": kept("entry")})


def test_a_rule_may_allow_one_kind_with_a_reason(world, postgres):
    source = postgres.database(f"{PEOPLE} CREATE TABLE log AS SELECT 'ida.quill1@northmail.org' AS entry")
    rules = RULES | {
        "public.log": {"entry": {"technique": "keep", "allow": ["EMAIL_ADDRESS"], "reason": "Our own mailbox."}}
    }
    run = world.mask(source, postgres.target(), rules)
    assert "Allowed: public.log.entry holds e-mail addresses" in run.checks[2]["detail"]
    source.run("INSERT INTO log VALUES ('529-41-8001')")
    assert "social security" in world.failure(source, postgres.target(), rules)


def test_the_schemas_own_text_is_scanned(world, postgres):
    source = postgres.database(
        f"{PEOPLE} CREATE VIEW boss AS SELECT * FROM person WHERE email = 'ida.quill1@northmail.org'"
    )
    assert "The definition of view public.boss holds e-mail addresses" in world.failure(
        source, postgres.target(), RULES
    )


def people(world, rows):
    source = world.folder({"p.csv": "given,family,text\n" + "".join(",".join(row) + "\n" for row in rows)})
    return world.attempt(
        world.job(source, world.folder(), {"p.csv": kept("text", given="first_name", family="last_name")})
    )


@pytest.mark.parametrize(
    "text", ["called Mrs QUILLFEATHER today", "ida_quillfeather", "Ida will ring", "by idaquillfeather"]
)
def test_a_rows_own_name_in_its_kept_text_fails_the_run(world, text):
    run = people(world, [("Ida", "Quillfeather", text), ("Osric", "Dell", "fine")])
    assert "p.csv.text holds names that the plan masks in given and family (1 found)" in run.problems[0]


def test_a_name_that_is_also_a_town_or_part_of_a_word_is_no_leak(world):
    rows = [
        ("Ida", "Jackson", "Jackson"),
        ("Frank", "Dell", "Frankfurt"),
        ("Will", "Baker", "will call back"),
        *[("Osric", "Dell", "Jackson")] * 5,
    ]
    assert people(world, rows).state == State.SUCCEEDED


def test_numbers_that_match_by_chance_are_no_leak(world, postgres):
    source = postgres.database("""SELECT setseed(0.5); CREATE TABLE t AS SELECT (100000000 + random() *
        8e8)::bigint::text AS ssn,
        (100000000 + random() * 8e8)::bigint::text AS invoice FROM generate_series(1, 100000)""")
    assert source.value("SELECT count(*) FROM t a JOIN t b ON a.ssn = b.invoice") > 0
    rules = {"public.t": kept("invoice", ssn="ssn")}
    world.mask(source, postgres.target(), rules)
    source.run("UPDATE t SET invoice = ssn WHERE ssn LIKE '%00'")
    assert "public.t.invoice holds social security numbers" in world.failure(source, postgres.target(), rules)


def test_past_its_bound_the_scan_refuses_and_never_samples(world, postgres, monkeypatch):
    monkeypatch.setattr("masking.known.index.MOST_VALUES", 100)
    source = postgres.database(f"{PEOPLE} CREATE TABLE log AS SELECT 'nothing of note' AS entry")
    said = world.failure(source, postgres.target(), RULES | {"public.log": kept("entry")})
    assert "the values that the run must look for to more than 100" in said


def test_values_are_gathered_only_once_a_kept_cell_could_match_one(world, postgres):
    source = postgres.database(f"{PEOPLE} CREATE TABLE log AS SELECT 'shipped' AS entry")
    rules = RULES | {"public.log": kept("entry")}
    assert "No other value had to be looked for" in world.mask(source, postgres.target(), rules).checks[2]["detail"]
    source.run("INSERT INTO log VALUES ('left at the door')")
    assert "200 known values" in world.mask(source, postgres.target(), rules).checks[2]["detail"]


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_every_leaking_column_is_named_at_once(world, request, server):
    server, schema = request.getfixturevalue(server), "public." if server == "postgres" else ""
    source = server.database("""CREATE TABLE person (login text); INSERT INTO person VALUES ('zquill77');
        CREATE TABLE a (path text); INSERT INTO a VALUES ('/people/zquill77');
        CREATE TABLE z (packed text); INSERT INTO z VALUES ('eyJieSI6ICJ6cXVpbGw3NyJ9')""")
    rules = {"person": {"login": "username"}, "a": kept("path"), "z": kept("packed")}
    said = world.failure(source, server.target(), {schema + name: columns for name, columns in rules.items()})
    assert "a.path holds user names" in said
    assert "z.packed holds user names" in said


def test_what_discovery_found_in_an_emptied_table_is_known(world, postgres):
    source = postgres.database("""CREATE TABLE grants AS SELECT md5(n::text) AS token FROM generate_series(1, 9) n;
        CREATE TABLE log AS SELECT 'fine' AS entry""")
    job = world.job(source, postgres.target(), {"public.grants": "empty", "public.log": kept("entry")})
    world.discover(job.source)
    source.run("INSERT INTO log SELECT 'sent ' || min(token) FROM grants")
    assert "public.log.entry holds tokens and other secrets that the plan masks in public.grants.token" in str(
        world.attempt(job).problems
    )


def test_the_evidence_names_kept_bytes_that_could_not_be_read(world, postgres):
    source = postgres.database(
        f"{PEOPLE} CREATE TABLE scan AS SELECT sha512('a') AS image, 'plain words'::bytea AS memo"
    )
    run = world.mask(source, postgres.target(), RULES | {"public.scan": kept("image", "memo")})
    assert "Kept bytes that could not be read: public.scan.image." in run.checks[2]["detail"]


def test_a_files_name_is_searched(world):
    source = world.folder({"p.csv": "name\nIda Zandermoss\n", "notes-zandermoss.csv": "n\n1\n"})
    rules = {"p.csv": {"name": "full_name"}, "notes-zandermoss.csv": kept("n")}
    assert "The name of notes-zandermoss.csv holds names" in world.failure(source, world.folder(), rules)


def test_a_compressed_files_name_is_searched_without_its_ending(world):
    people = gzip.compress(b"name\nIda Zandermoss\n")
    rules = {"name": "full_name"}
    run = world.mask(world.folder({"people.csv.gz": people}), world.folder(), {"people.csv.gz": rules})
    assert "No other value had to be looked for" in run.checks[2]["detail"]

    said = world.failure(
        world.folder({"of-zandermoss.csv.gz": people}), world.folder(), {"of-zandermoss.csv.gz": rules}
    )
    assert "The name of of-zandermoss.csv.gz holds names" in said


def test_only_a_branch_with_a_reason_is_exempt(world, postgres):
    source = postgres.database("""CREATE TABLE account (staff bool, email text UNIQUE, billing text);
        INSERT INTO account SELECT n = 1, 'ida' || n || '@northmail.org', 'ida' || n || '@northmail.org'
        FROM generate_series(1, 9) n""")

    def rules(staff):
        case = {"technique": "case", "when": [{"if": "staff", "then": staff}], "else": "email"}
        return {"public.account": kept("staff", email=case, billing="email")}

    assert "public.account.email holds e-mail addresses" in world.failure(source, postgres.target(), rules("keep"))
    run = world.mask(source, target := postgres.target(), rules({"technique": "keep", "reason": "Testers log in."}))
    assert target.column("SELECT email FROM account WHERE email LIKE '%northmail%'") == ["ida1@northmail.org"]
    assert "left out in public.account.email" in run.checks[2]["detail"]


def test_one_value_that_an_expression_leaves_unchanged_fails_the_run(world):
    source = world.folder({"p.csv": "code\n" + "".join(f"a{n}\n" for n in range(500)) + "B7\n"})
    rules = {"p.csv": {"code": {"technique": "expression", "sql": "UPPER(code)"}}}
    assert "1 of 501 values came through unchanged" in world.failure(source, world.folder(), rules)


@pytest.mark.parametrize(
    "row",
    [("Li", "Wu", "Li Wu called"), ("太郎", "山田", "山田太郎さんから電話"), ("Will", "Baker", "for Baker; Will")],
)
def test_a_whole_name_counts_however_short_or_common_its_parts(world, row):
    assert "holds names" in people(world, [row]).problems[0]


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        ("street_address", "7 Cindermoss Close"),
        ("nullify", "020 7946 0958"),
        ("scramble", "Ask ida.quill@northmail.org"),
    ],
)
def test_a_masked_value_that_another_file_repeats_is_found(world, rule, value):
    source = world.folder({"a.csv": f"x\n{value}\n", "b.csv": f"x\n{value.upper()}\n"})
    assert "b.csv.x holds" in world.failure(source, world.folder(), {"a.csv": {"x": rule}, "b.csv": kept("x")})
