import pytest

from governance.errors import Conflict, Refusal
from runs.lifecycle.run_requests import RunSpec, request_run, run_again
from runs.models import Job, State, Task
from runs.scheduling.tasks import TaskImportSpec, import_task

ANY = {
    "name": "any",
    "source": "$from",
    "target": "$to",
    "tables": ["$table"],
    "ruleset": "base",
    "mask_rules": "$extra",
    "load": "replace",
}
GIVEN = {"from": "in", "to": "out", "table": "a.csv", "extra": {"A.csv": {"NICK": "scramble"}}}


@pytest.fixture
def job(world):
    world.source, world.target = (
        world.folder({"a.csv": "id,nick\n1001,Quillfeather\n", "b.csv": "n\n1\n"}),
        world.folder(),
    )
    world.apply(
        connections=[
            {"name": "in", "role": "source", "url": world.source.url},
            {"name": "out", "role": "target", "url": world.target.url},
        ],
        rulesets=[{"name": "base", "tables": {"a.csv": {"id": "key"}}}],
        jobs=[ANY],
    )
    return Job.objects.get()


def test_rules_are_laid_over_the_ruleset_and_frozen(world, job):
    run = world.perform(world.approve(world.request(job, parameters=GIVEN), days=1))
    assert list(world.target.contents()) == ["a.csv"]
    assert b"Quill" not in world.target.read("a.csv")
    assert run.plan.content.parameters == GIVEN
    assert job.as_policy() == ANY
    assert run_again(actor=world.engineer, run=run).state == State.APPROVED
    assert world.request(job, parameters=GIVEN | {"$table": ["a.csv"], "table": "a.csv"}).state == State.APPROVED
    assert world.request(job, parameters=GIVEN | {"extra": {"a.csv": {"nick": "keep"}}}).state == State.PENDING_APPROVAL


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"from": None}, "The parameter from is missing"),
        ({"form": "in"}, "no parameter named form"),
        ({"to": "in"}, "Parameter to: in is a source"),
        ({"table": 7}, "Parameter table"),
        ({"extra": {}}, "no rule for nick"),
        ({"extra": "scramble"}, "Parameter extra"),
        ({"extra": {"a.csv": {"nick": "scrambel"}}}, "Did you mean scramble"),
        ({"extra": GIVEN["extra"] | {"b.csv": {"n": "key"}}}, "name b.csv, which this run does not copy"),
    ],
)
def test_a_wrong_value_is_refused_by_name(world, job, change, cause):
    assert cause in world.refused(job, parameters=GIVEN | change)


def test_a_job_can_limit_the_techniques_and_a_name_has_one_meaning(world, job):
    limited = world.change(job, mask_rules={"name": "$extra", "techniques": ["key"]})
    assert "does not allow scramble" in world.refused(limited, parameters=GIVEN)
    with pytest.raises(Refusal, match=r"\$from stands for a source and for a target"):
        world.change(job, target="$from")


def test_an_idempotency_key_belongs_to_its_values(world, job):
    first = world.request(job, parameters=GIVEN, idempotency_key="k")
    assert world.request(job, parameters=GIVEN, idempotency_key="k") == first
    with pytest.raises(Conflict):
        world.request(job, parameters=GIVEN | {"extra": {}}, idempotency_key="k")


def test_dictionary_and_storage_connections(world, job):
    lists, storage = world.folder({"nicks.csv": "nick\nAsh\nElm\n"}), world.folder()
    world.apply(
        connections=[
            {"name": "lists", "role": "source", "url": lists.url},
            {"name": "memory", "role": "storage", "url": storage.url},
        ]
    )
    extra = {"a.csv": {"nick": {"technique": "substitute", "dictionary": "nicks.csv", "unique": True}}}
    assert "no dictionary nicks.csv" in world.refused(job, parameters=GIVEN | {"extra": extra})
    job = world.change(job, dictionary_connection="$lists")
    assert "storage_connection" in world.refused(job, parameters=GIVEN | {"extra": extra, "lists": "lists"})
    job = world.change(job, storage_connection="$storage")
    world.succeed(job, parameters=GIVEN | {"extra": extra, "lists": "lists", "storage": "memory"})
    assert world.target.rows("a.csv")[0]["nick"] in ("Ash", "Elm")
    assert storage.contents()


def test_a_task_runs_with_its_saved_values_and_its_editor_cannot_approve(world, job):
    both = world.user("both", "engineer", "officer")
    world.apply(both, tasks=[{"name": "t", "job": "any", "parameters": GIVEN}])
    run = request_run(
        actor=world.engineer, job=job, task=Task.objects.get(), spec=RunSpec(parameters={"table": ["a.csv"]})
    )
    assert run.plan.content.parameters == GIVEN
    assert "both" in run.notes.authors


FILE = (
    "#USE_SECTIONS\n[Global]\n$$From=in\n$$to=qa\n$$Other=1\n\n[Sales].[Masking].[nightly]\n$$To = out "
    "\n$$table=a.csv\n[P].[x]\n$$to=no\n"
)


def imported(world, text, encoding="utf-8", **spec):
    return import_task(
        actor=world.engineer, spec=TaskImportSpec(name="nightly", job="any", **spec), content=text.encode(encoding)
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FILE, "utf-8-sig"),
        (FILE.replace("\n", "\r\n"), "utf-16"),
        (
            f"Our values\n\n{FILE.upper().replace('=IN', '=in').replace('OUT', 'out').replace('A.CSV', 'a.csv')}",
            "cp1252",
        ),
    ],
)
def test_a_parameter_file_imports(world, job, text, encoding):
    task, unused = imported(world, text, encoding)
    assert (task.parameters, [name.lower() for name in unused]) == (GIVEN | {"extra": {}}, ["other"])


@pytest.mark.parametrize(
    ("text", "spec", "cause"),
    [
        (FILE.removeprefix("#USE_SECTIONS"), {}, "only if the first line is #USE_SECTIONS"),
        (FILE.replace("$$table", "$$tabel"), {}, "no parameter named tabel"),
        (FILE.replace("$$From=in", ""), {}, "from is missing"),
        (FILE.replace("$$table=a.csv", "$$TO=qa"), {}, "Line 9 gives To a second value"),
        (FILE.replace("$$table", "table"), {}, "Line 9 is neither"),
        (FILE + "[Other].[nightly]\n$$to=out", {}, "several sections"),
        (FILE, {"section": "weekly"}, "no section weekly"),
        ("", {}, "no line like"),
    ],
)
def test_a_doubtful_parameter_file_is_refused(world, job, text, spec, cause):
    with pytest.raises(Refusal, match=cause):
        imported(world, text, **spec)
