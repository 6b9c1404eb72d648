"""Rules that read their row, or mask a value in parts, through whole runs."""

import pytest

from governance.errors import Refusal
from runs.review.columns import tables_in_words
from runs.review.risks import risks_of
from tests.support.world import kept

EMAIL = "ida.quill@northmail.org"


def expression(sql):
    return {"technique": "expression", "sql": sql}


def case(condition, then, otherwise):
    return {"technique": "case", "when": [{"if": condition, "then": then}], "else": otherwise}


def test_a_conditional_rule_and_what_its_approver_reads(world, postgres):
    source = postgres.database("""CREATE TABLE p (per_id bigint, id_type char(5), id_number varchar(20));
        INSERT INTO p VALUES (100004821, 'SSN', '412-77-9034'), (100004822, 'PASS', 'K8812093')""")
    rule = case("TRIM(ID_TYPE) IN ('SSN', 'EIN')", expression("'XXX-XX-' || SUBSTR(PER_ID, 6, 4)"), "nullify")
    run = world.mask(source, target := postgres.target(), {"public.p": kept("per_id", "id_type", id_number=rule)})
    assert target.column("SELECT id_number FROM p ORDER BY per_id") == ["XXX-XX-4821", None]
    sentence = tables_in_words(run.plan.content)[0].columns[2].sentence
    assert "If the real ID_TYPE is one of “SSN”, “EIN”" in sentence
    assert "4 characters of the real PER_ID from position 6" in sentence
    assert "parts of the real PER_ID" in str(risks_of(run.plan.content, run.notes))


def test_an_address_from_the_masked_names(world):
    source, target = world.folder({"p.csv": f"email,given,family\n{EMAIL},Ida,Quill\n"}), world.folder()
    rule = expression("LOWER(MASKED(given) || '.' || MASKED(family)) || '@example.org'")
    world.mask(source, target, {"p.csv": {"email": rule, "given": "first_name", "family": "last_name"}})
    [row] = target.rows("p.csv")
    assert row["given"] != "Ida"
    assert row["email"] == f"{row['given']}.{row['family']}@example.org".lower()


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"a": expression("UPPER(c)"), "b": "keep"}, "reads c, which is not"),
        ({"a": expression("(a)"), "b": "keep"}, "only repeats"),
        ({"a": expression("MASKED(b)"), "b": expression("MASKED(a)")}, "needs its own masked value"),
    ],
)
def test_rules_that_cannot_work_are_refused(world, rules, said):
    assert said in world.refusal(world.folder({"p.csv": "a,b\nx,y\n"}), world.folder(), {"p.csv": rules})


@pytest.mark.parametrize(
    "rules",
    [
        {"a": "email", "b": case("kind = 'x'", "keep", "scramble")},
        {"a": "email", "b": expression("'from ' || a")},
        {"a": "email", "b": {"technique": "regex", "pattern": "^to"}},
        {"a": case("kind = 'x'", "email", "nullify"), "b": "keep"},
        {"a": "email", "b": "nullify", "doc": {"technique": "json", "paths": {"$.to": "keep"}}},
        {"a": "nullify", "b": "keep", "doc": {"technique": "json", "paths": {"$.to": "email"}}},
    ],
)
def test_the_leak_scan_reads_parts(world, rules):
    source = world.folder({"p.csv": f'kind,a,b,doc\nx,{EMAIL},to {EMAIL},"{{""to"": ""{EMAIL}""}}"\n'})
    assert "that the plan masks" in world.failure(
        source, world.folder(), {"p.csv": {"kind": "keep", "doc": "nullify", **rules}}
    )


def test_the_leak_scan_reads_json_keys_and_json_masks_them(world, postgres):
    source = postgres.database(f"""CREATE TABLE p AS SELECT '{EMAIL}' AS email, '{{"{EMAIL}": 1}}'::jsonb AS seen""")
    failure = world.failure(source, postgres.target(), {"public.p": kept("seen", email="email")})
    assert "public.p.seen holds" in failure
    world.mask(source, target := postgres.target(), {"public.p": {"email": "email", "seen": "json"}})
    assert target.value("SELECT seen ? email FROM p")


def test_an_expression_that_passes_values_through_fails(world):
    source = world.folder({"p.csv": "a,b\nsecret,1\n"})
    assert "unchanged" in world.failure(source, world.folder(), {"p.csv": {"a": expression("LOWER(a)"), "b": "keep"}})


def test_arrays_and_typed_columns(world, postgres):
    source = postgres.database(rf"""CREATE DOMAIN short AS varchar(5);
        CREATE TABLE p (email text, emails text[], id int, ids int[], names short[], days date[], docs jsonb[], at inet,
            pay numeric(5, 2), small smallint, real_ float8, flag bool, tab int);
        INSERT INTO p VALUES ('{EMAIL}', ARRAY['{EMAIL}', NULL, 'a "b"\, {{c}}'], 4821,
        '[0:1][1:1]={{{{4821}},{{NULL}}}}',
            '{{Ida}}', '{{1984-03-17}}', ARRAY['{{"a": "b\"c"}}'::jsonb], '10.1.2.3', 999.99, 32767, 1e-30, true, 1)""")
    rules = {
        "email": "email",
        "emails": "email",
        "id": "key",
        "ids": "key",
        "names": "first_name",
        "days": "date_shift",
        "docs": "json",
        "at": "ip",
        "pay": "noise",
        "small": "noise",
        "real_": "noise",
        "flag": {"technique": "constant", "value": "false"},
        "tab": expression("tab * 2.6"),
    }
    world.mask(source, target := postgres.target(), {"public.p": rules})
    same = (
        "emails[1] = email, emails[2] IS NULL, length(emails[3]) = 11, ids[0][1] = id, ids[1][1] IS NULL, at << "
        "'10/8', tab = 3"
    )
    changed = (
        "id <> 4821, names[1] <> 'Ida', days[1] <> '1984-03-17', docs[1] ->> 'a' <> 'b\"c', "
        "pay < 999.99, small < 32767, real_ <> 1e-30, NOT flag"
    )
    assert target.value(f"SELECT ARRAY[{same}, {changed}] FROM p") == [True] * 15


def test_a_foreign_key_follows_only_what_it_holds(world, postgres):
    source = postgres.database("""CREATE TABLE a (id int PRIMARY KEY, kind int); CREATE TABLE b (a_id int REFERENCES a);
        INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1)""")
    target = postgres.target()

    def rules(sql):
        return {"public.a": {"id": expression(sql) | {"distinct": True}, "kind": "keep"}}

    assert "cannot follow" in world.refusal(source, target, rules("id + kind"))
    world.mask(source, target, rules("id + 100"))
    assert target.value("SELECT a_id FROM b") == 101


def test_coarse_values_pass_the_profiles(world):
    source = world.folder({"p.csv": "zip,pan\n45402,4111111111111111\n"})
    job = world.job(
        source, world.folder(), {"p.csv": {"zip": {"technique": "generalize", "to": "zip3"}, "pan": "nullify"}}
    )
    world.demand(job, profiles=["hipaa_safe_harbor"], info_types={"p.csv": {"zip": "POSTAL_CODE"}})
    assert world.attempt(job).problems == []


def test_a_profile_follows_a_value_into_another_column(world):
    source = world.folder({"p.csv": "note,pan\nx,4111111111111111\n"})
    job = world.job(source, world.folder(), {"p.csv": {"note": expression("LEFT(pan, 12)"), "pan": "card"}})
    world.demand(job, profiles=["pci_dss"])
    with pytest.raises(Refusal, match="note holds card numbers"):
        world.request(job)
