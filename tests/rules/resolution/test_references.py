"""References that a ruleset declares, from the policy to the evidence."""

import json

import pytest
import yaml

from governance.audit.wording import details_of
from governance.errors import Refusal
from governance.models import AuditEvent
from governance.web.pages import url_of
from maskgov.policy import export_policy
from rules.models import Ruleset
from rules.rulesets.versions import differences
from runs.planning.preview import preview_rows
from runs.planning.preview_schema import PreviewSpec
from runs.review.page import review_of
from tests.support.pdf import text_of
from tests.support.world import kept

FILES = {
    "people.csv": "id,email\n1001,ida.quill@northmail.org\n1002,tom.reed@northmail.org\n",
    "posts.csv": "id\n1001\n",
    "notes.csv": "kind,about\nPerson,1001\nPost,1001\nOther,1001\nPerson,4711\n",
}
RULES = {"people.csv": {"id": "key", "email": "email"}, "posts.csv": kept("id"), "notes.csv": kept("kind", "about")}


def reference(child, parent, when=None):
    table, _, column = child.rpartition(".")
    parent_table, _, parent_column = parent.rpartition(".")
    written = {"table": table, "columns": [column], "parent": parent_table, "parent_columns": [parent_column]}
    return written | ({"when": when} if when else {})


ALWAYS = reference("notes.csv.about", "people.csv.id")
PEOPLE = reference("notes.csv.about", "people.csv.id", "kind = 'Person'")
POSTS = reference("notes.csv.about", "posts.csv.id", "kind = 'Post'")


def refer(world, job, references, actor=None):
    world.apply(actor, rulesets=[{"name": job.ruleset.name, "references": references}])
    return job


@pytest.fixture
def notes(world):
    """Return a job on FILES, and its target."""

    def make(references, rules=None, files=None, **options):
        target = world.folder()
        job = world.job(world.folder(FILES | (files or {})), target, RULES | (rules or {}), **options)
        return refer(world, job, references), target

    return make


def column(target, name="notes.csv", heading="about"):
    return [row[heading] for row in target.rows(name)]


def test_text_and_arrays_follow_a_number_and_get_no_constraint(world, postgres):
    source = postgres.database("""
        CREATE TABLE customer (id int PRIMARY KEY, n int);
        CREATE TABLE invoice (n int, as_text text, several int[], chained bigint);
        INSERT INTO customer SELECT n + 1000, n FROM generate_series(1, 50) n;
        INSERT INTO invoice SELECT n, n + 1000, ARRAY[n + 1000, 7], n + 1000 FROM generate_series(1, 60) n""")
    target = postgres.target()
    job = world.job(source, target, {"public.customer": kept("n", id="key"), "public.invoice": kept("n", "several")})
    references = [
        reference("public.invoice.chained", "public.invoice.as_text"),
        reference("public.invoice.as_text", "public.customer.id"),
        reference("public.invoice.several", "public.customer.id"),
    ]
    world.succeed(refer(world, job, references))
    joined = "customer c JOIN invoice i USING (n) WHERE as_text = id::text AND several[1] = id AND chained = id"
    assert target.value(f"SELECT count(*) FROM {joined} AND id <> n + 1000") == 50
    assert target.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f'") == 0


def test_each_row_follows_the_parent_of_its_type_and_the_rest_take_the_own_rule(world, notes):
    job, target = notes([PEOPLE, POSTS], {"notes.csv": kept("kind", about="nullify")})
    world.succeed(job)
    masked = next(row["id"] for row in target.rows("people.csv") if row["id"] in column(target))
    rows = {(row["kind"], row["about"]) for row in target.rows("notes.csv")}
    assert masked != "1001"
    assert {("Person", masked), ("Post", "1001"), ("Other", "")} < rows
    assert ("Person", "4711") not in rows


def test_with_kept_parents_it_is_plain_keep(world, notes):
    run = world.request(notes([POSTS])[0])
    assert run.plan.content.treatments["notes.csv", "about"].technique == "keep"


def test_a_row_that_no_reference_or_rule_covers_fails_the_run(world, notes):
    run = world.attempt(notes([PEOPLE, POSTS], {"notes.csv": kept("kind")})[0])
    assert "notes.csv.about has rows that meet none" in run.problems[0]
    assert any("Only references give notes.csv.about a rule" in warning for warning in run.notes.warnings)


def test_a_column_takes_hundreds_of_references(world, notes):
    others = [reference("notes.csv.about", "people.csv.id", f"kind = 'Kind {number}'") for number in range(210)]
    job, target = notes([*others, PEOPLE])
    world.succeed(job)
    assert column(target).count("1001") == 2
    too_many = [reference("notes.csv.about", "people.csv.id", f"kind = '{number}'") for number in range(501)]
    assert "Join the references that share a parent" in world.refused(refer(world, job, too_many))


def test_a_column_follows_one_that_refers_under_a_condition_if_it_holds_the_type_too(world, notes):
    files = {"log.csv": "sort,target\nPerson,1001\nPost,1001\n"}
    both = {
        "table": "log.csv",
        "columns": ["sort", "target"],
        "parent": "notes.csv",
        "parent_columns": ["kind", "about"],
    }
    job, target = notes([PEOPLE, both], {"log.csv": kept("sort", "target")}, files)
    world.succeed(job)
    logged = {row["sort"]: row["target"] for row in target.rows("log.csv")}
    assert logged["Post"] == "1001"
    assert logged["Person"] in column(target, "people.csv", "id")
    refer(world, job, [PEOPLE, reference("log.csv.target", "notes.csv.about")])
    assert "log.csv.target cannot follow notes.csv.about, which is worked out from kind" in world.refused(job)


@pytest.mark.parametrize("written", [ALWAYS, PEOPLE])
def test_a_child_follows_a_parent_that_the_job_leaves_out(world, notes, written):
    whole, expected = notes([written])
    alone, target = notes([written], tables=["notes.csv"])
    world.succeed(whole)
    world.succeed(alone)
    assert sorted(column(target)) == sorted(column(expected))
    assert "4711" not in column(target)


@pytest.mark.parametrize(
    ("rules", "tables"),
    [
        ({"people.csv": "empty"}, []),
        ({"people.csv": "empty", "notes.csv": kept("kind")}, []),
        ({"notes.csv": "empty"}, []),
        ({}, ["people.csv"]),
    ],
)
def test_an_end_without_rows_blocks_nothing(world, notes, rules, tables):
    world.succeed(notes([ALWAYS, POSTS], rules, tables=tables)[0])


@pytest.mark.parametrize(
    ("references", "said"),
    [
        ([ALWAYS | {"parent": "peple.csv"}], "no table peple.csv. Did you mean people.csv?"),
        ([ALWAYS | {"table": "note.csv"}], "no table note.csv. Did you mean notes.csv?"),
        ([ALWAYS | {"columns": ["abuot"]}], "notes.csv has no column abuot. Did you mean about?"),
        ([ALWAYS | {"parent_columns": ["zzz"]}], "Correct its name, or remove the reference."),
        ([ALWAYS | {"when": "kynd = 'x'"}], "reads kynd, which notes.csv does not store. Did you mean kind?"),
        ([PEOPLE, reference("people.csv.id", "notes.csv.about")], "refers to itself, through"),
        ([ALWAYS, reference("notes.csv.about", "posts.csv.id")], "must be masked alike"),
    ],
)
def test_a_plan_refuses_references_that_cannot_work(world, notes, references, said):
    assert said in world.refused(notes(references)[0])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"columns": ["a", "b"]}, "as many columns"),
        ({"when": "1 + 1"}, "true or false"),
        ({"when": "MASKED(kind) = 'x'"}, "cannot use MASKED"),
        ({"parent": "notes.csv", "parent_columns": ["about"]}, "cannot refer to itself"),
        ({"if": "x"}, "no such setting"),
    ],
)
def test_a_malformed_reference_is_not_saved(world, change, said):
    with pytest.raises(Refusal, match=said):
        world.apply(rulesets=[{"name": "shop", "references": [ALWAYS | change]}])


def test_the_list_is_replaced_if_given_and_every_change_is_a_version(world, api_as):
    world.apply(rulesets=[{"name": "shop", "references": [PEOPLE, POSTS]}])
    assert not world.apply(**export_policy(actor=world.engineer))["changed"]

    def put(**body):
        answer = api_as("engineer").put(
            "/api/v1/rulesets/shop/", json.dumps({"name": "shop", **body}), "application/json"
        )
        return answer.json()["references"]

    assert put(tables=RULES) == [PEOPLE, POSTS]
    assert put(references=[POSTS]) == [POSTS]
    said = details_of(AuditEvent.objects.filter(action="ruleset.changed").latest("sequence"))
    assert "kind = 'Person'" in said
    assert "kind = 'Post'" not in said
    assert put(references=[]) == []
    (difference,) = differences(Ruleset.objects.get(), 3, 4)
    assert (difference.before, difference.now) == ("Refers to posts.csv.id when kind = 'Post'.", "None.")


@pytest.mark.parametrize("table", ["people.csv", "notes.csv"])
def test_whoever_removes_a_reference_is_an_author_of_both_tables(world, notes, table):
    job, _ = notes([ALWAYS | {"parent": "People.csv"}], tables=[table])
    world.succeed(job)
    refer(world, job, [], world.user("other", "engineer"))
    assert "other" in world.request(world.change(job, load="replace")).notes.authors


def test_only_a_plan_with_references_has_them_in_its_digest(world, notes):
    job, _ = notes([], load="replace")
    plain = world.succeed(job)
    assert "references" not in json.loads(plain.plan.text)
    run = world.request(refer(world, job, [POSTS]))
    assert run.plan_id != plain.plan_id
    assert [difference.what for difference in review_of(run)["differences"]] == ["References of notes.csv.about"]


def test_the_preview_the_approver_and_the_evidence_are_told(world, notes, api_as, web_as):
    job, _ = notes([PEOPLE])
    spec = PreviewSpec(source=job.source.name, ruleset=job.ruleset.name, table="notes.csv")
    preview = preview_rows(actor=world.officer, spec=spec)
    assert [cell.masked == cell.original for cell in preview.columns[1].cells] == [False, True, True, False]
    assert [found.as_written() for found in preview.references] == [PEOPLE]
    run = world.succeed(job)
    assert "<code>kind = &#x27;Person&#x27;</code>" in web_as("officer").get(url_of(run)).text
    address = f"/api/v1/runs/{run.pk}/evidence/"
    assert json.loads(api_as("auditor").get(address).getvalue())["references"] == [PEOPLE]
    assert "notes.csv.about people.csv.id kind = 'Person'" in text_of(
        api_as("auditor").get(f"{address}?format=pdf").getvalue()
    )


def test_after_discovery_a_masked_key_needs_its_likely_references_settled(world, notes):
    files = {"notes.csv": "about_type,about_id,person_id\nPerson,1001,1002\nPost,1001,1001\n"}
    rules = kept("about_type", "about_id", "person_id")
    job, _ = notes([], {"notes.csv": rules}, files)
    world.discover(job.source)
    lines = [yaml.safe_load(problem.partition("references: ")[2]) for problem in world.refused(job).splitlines()]
    polymorphic = reference("notes.csv.about_id", "people.csv.id", "about_type = 'Person'")
    assert lines == [polymorphic, reference("notes.csv.person_id", "people.csv.id")]
    refer(world, job, [polymorphic])
    assert "about_id" not in world.refused(job)
    rules["person_id"] = {"technique": "keep", "reason": "It is the number of a desk."}
    world.apply(rulesets=[{"name": job.ruleset.name, "tables": {"notes.csv": rules}}])
    world.succeed(job)


@pytest.mark.parametrize("when", [None, "id = '1001'"])
def test_a_reference_does_not_excuse_keeping_what_discovery_found(world, notes, when):
    rules = {"people.csv": kept("id"), "notes.csv": "empty"}
    job, _ = notes([reference("people.csv.email", "posts.csv.id", when)], rules)
    world.discover(job.source)
    assert "people.csv.email is kept, but discovery found e-mail addresses" in world.refused(job)


def test_the_approver_hears_once_that_people_keep_their_keys(world, notes):
    run = world.request(notes([], {"people.csv": kept("id", email="email")})[0])
    (warning,) = [warning for warning in run.notes.warnings if "match production's" in warning]
    assert "people.csv.id" in warning
    assert "posts.csv" not in warning
    assert "production" not in run.plan.text


def test_an_id_and_its_type_may_form_a_primary_key(world, postgres):
    source = postgres.database("""
        CREATE TABLE customer (id int PRIMARY KEY, n int);
        CREATE TABLE watch (type text, target int, n int, PRIMARY KEY (type, target));
        INSERT INTO customer SELECT n, n FROM generate_series(1, 50) n;
        INSERT INTO watch SELECT unnest(ARRAY['Customer', 'Page']), n, n FROM generate_series(1, 50) n""")
    target = postgres.target()
    job = world.job(
        source, target, {"public.customer": kept("n", id="key"), "public.watch": kept("type", "target", "n")}
    )
    world.succeed(refer(world, job, [reference("public.watch.target", "public.customer.id", "type = 'Customer'")]))
    joined = "watch JOIN customer USING (n) WHERE target = CASE type WHEN 'Customer' THEN id ELSE n END"
    assert target.value(f"SELECT count(*) FROM {joined} AND id <> n") == 100


def test_an_own_case_keeps_its_branches_and_their_reasons(world, notes):
    branch = {"if": "kind = 'Post'", "then": {"technique": "keep", "reason": "Posts are public."}}
    own = {"technique": "case", "when": [branch], "else": "nullify"}
    job, target = notes([PEOPLE], {"notes.csv": kept("kind", about=own)})
    run = world.succeed(job)
    assert "Posts are public." in run.plan.content.treatments["notes.csv", "about"].in_words()
    assert {("Post", "1001"), ("Other", "")} < {(row["kind"], row["about"]) for row in target.rows("notes.csv")}
