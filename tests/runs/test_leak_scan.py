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


def test_past_its_memory_limit_the_scan_says_that_it_sampled(world, postgres, monkeypatch):
    monkeypatch.setattr("runs.engine.suspects.MOST_SUSPECTS", 100)
    source = postgres.database(f"""{PEOPLE} CREATE TABLE log AS SELECT n || '@shop.test' AS many,
        CASE n WHEN 1 THEN 'ida.quill1@northmail.org' END AS few FROM generate_series(1, 1000) n""")
    run = world.attempt(world.job(source, postgres.target(), RULES | {"public.log": kept("many", "few")}))
    assert "Only a sample of those in public.log.many was compared" in run.checks[-1]["detail"]
    assert "public.log.few holds" in run.problems[0]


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
