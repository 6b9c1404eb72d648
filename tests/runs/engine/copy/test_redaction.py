"""Redaction in runs: the row's own values, templates, the model, previews and downloads."""

import json

import pytest

from governance.errors import Conflict, Forbidden, Refusal
from governance.models import AuditEvent
from governance.services import save_user
from rules.inspection.services import delete_template
from rules.models import InspectionTemplate
from runs.models import State
from runs.planning.preview import preview_rows
from runs.planning.preview_schema import PreviewSpec
from runs.recipients.downloads import download_file
from runs.review.highlights import segments_of
from runs.review.risks import risks_of
from tests.support.world import kept

MODEL = "dslim/distilbert-NER"
PEOPLE = """CREATE TABLE p (id int, first text, last text, phone text, born date, note text, tags text[], extra jsonb);
INSERT INTO p VALUES
(1, 'Will', 'Zxyrbél-Quux', '+1 617 555 0142', '1984-03-17',
 E'will call ZXYRBEL,\\nquux; will zxyrbel is willzxyrbelquux on 6175550142, 17 March 1984', '{"ask quux"}',
        '{"a": ["Quux", 7]}'),
(2, 'Ann', NULL, NULL, NULL, 'Zxyrbel is another row; annual is no name', NULL, NULL)"""
RULES = {"id": "keep", "first": "first_name", "last": "last_name", "phone": "phone", "born": "date_shift"}
ONLY_OWN = {"technique": "redact", "info_types": ["IBAN_CODE"]}


def test_the_rows_own_values_are_found_however_they_are_written(world, postgres):
    target = postgres.target()
    world.mask(
        postgres.database(PEOPLE), target, {"public.p": RULES | dict.fromkeys(["note", "tags", "extra"], ONLY_OWN)}
    )
    assert target.rows("SELECT note, tags, extra FROM p ORDER BY id") == [
        (
            f"will call {'#' * 13}; #### ####### is {'#' * 15} on {'#' * 10}, {'#' * 13}",
            ["ask ####"],
            {"a": ["####", 7]},
        ),
        ("####### is another row; annual is no name", None, None),
    ]


def test_fakes_are_the_rows_masked_values(world):
    source, target = (
        world.folder({"p.csv": "code,name,note\nXK-40917,Zxyrbel Quux,QUUX lost xk-40917\n"}),
        world.folder(),
    )
    world.mask(source, target, {"p.csv": {"code": "key", "name": "full_name", "note": ONLY_OWN | {"replace": "fake"}}})
    [row] = target.rows("p.csv")
    assert row["note"] == f"{row['name'].split()[1].upper()} lost {row['code'].lower()}"


def test_the_leak_scan_reads_what_a_rule_left(world):
    source = world.folder({"p.csv": "email,note\nida@northmail.org,fine\nbo@northmail.org,ask ida@northmail.org\n"})
    first_word = {"technique": "regex", "pattern": "^[a-z]+", "then": ONLY_OWN}
    assert "p.csv.note holds e-mail" in world.failure(
        source, world.folder(), {"p.csv": {"email": "email", "note": first_word}}
    )


@pytest.fixture
def calls(world):
    world.apply(templates=[{"name": "calls", "info_types": ["PHONE_NUMBER"]}])
    source = world.folder({"calls.csv": "Zip,Notes\n02155,Call 617-555-0142 or ida@northmail.org\n"})
    rules = {"calls.csv": kept("Zip", Notes={"technique": "redact", "template": "calls"})}
    return world.job(source, world.folder(), rules, load="replace")


def test_an_edited_template_needs_a_new_approval_and_not_its_editors(world, calls):
    world.perform(world.approve(world.request(calls), days=7))
    covered, both = world.request(calls), world.user("both", "engineer", "officer")
    world.apply(both, templates=[{"name": "calls", "info_types": ["URL"]}])
    assert world.perform(covered).problems == [
        "The template calls has changed since the plan was made. Request a new run."
    ]
    run = world.request(calls)
    assert run.state == State.PENDING_APPROVAL
    assert "Template calls: Finds web addresses." in str(risks_of(run.plan.content, run.notes))
    with pytest.raises(Forbidden):
        world.approve(run, both)
    with pytest.raises(Conflict, match="these use it: ruleset"):
        delete_template(actor=world.engineer, template=InspectionTemplate.objects.get())


def test_a_missing_template_is_refused_when_the_rule_is_saved(world):
    rules = {"a.csv": {"note": {"technique": "redact", "template": "gone"}}}
    with pytest.raises(Refusal, match="no template gone"):
        world.apply(rulesets=[{"name": "notes", "tables": rules}])


def test_a_word_list_stays_out_of_the_trail(world):
    world.apply(templates=[{"name": "t", "custom": [{"name": "VIP", "words": ["Quillfeather"]}]}])
    assert "digest" in (details := AuditEvent.objects.first().details_json)
    assert "Quillfeather" not in details


def test_the_model_finds_more_and_the_plan_pins_it(world, settings):
    source, target = world.folder({"a.csv": "note\nYesterday Obama flew home.\n"}), world.folder()
    job = world.job(source, target, {"a.csv": {"note": "redact"}}, load="replace")
    without = world.approve(world.request(job))
    assert world.attempt(job).plan.content.name_model == ""
    assert "Obama" in target.rows("a.csv")[0]["note"]
    settings.MASKGOV_NER_MODEL = MODEL
    assert "finds names with no model" in world.perform(without).problems[0]
    assert world.attempt(job).plan.content.name_model.startswith(f"{MODEL} (")
    assert target.rows("a.csv") == [{"note": "Yesterday ##### flew home."}]


def test_a_folder_without_weights_is_no_model(world, settings, tmp_path):
    settings.MASKGOV_NER_MODEL = str(tmp_path)
    assert "no safetensors" in world.refusal(
        world.folder({"a.csv": "note\nx\n"}), world.folder(), {"a.csv": {"note": "redact"}}
    )


def test_redact_over_rest_counts_characters_and_stores_nothing(world, api_as):
    api, texts = api_as("engineer"), ["é😀 ida@mail.org", "", "none"]
    events = AuditEvent.objects.count()

    def post(**body):
        return api.post("/api/v1/redact/", json.dumps({"texts": texts, **body}), content_type="application/json")

    first, *others = post(info_types=["EMAIL_ADDRESS"]).json()["results"]
    assert first == {
        "text": "é😀 ############",
        "findings": [{"info_type": "EMAIL_ADDRESS", "start": 3, "end": 15, "likelihood": "VERY_LIKELY"}],
    }
    assert others == [{"text": "", "findings": []}, {"text": "none", "findings": []}]
    assert post(replace="fake").json() != post(replace="fake").json()
    assert "SPAIN_DNI" in post(info_types=["SPAIN_DNI"]).json()["detail"]
    assert "in parts" in post(texts=["x" * 2_000_001]).json()["detail"]
    assert post(texts=[]).json()["results"] == []
    assert AuditEvent.objects.count() == events


def preview(actor, job, table):
    return preview_rows(actor=actor, spec=PreviewSpec(source=job.source.name, ruleset=job.ruleset.name, table=table))


def test_a_preview_is_granted_audited_and_marks_what_is_left(world, calls):
    with pytest.raises(Forbidden, match="An admin can also allow"):
        preview(world.engineer, calls, "calls.csv")
    engineer = save_user(actor=world.user("admin"), username="engineer", roles=["engineer"], may_preview=True)
    [cell] = preview(engineer, calls, "CALLS.csv").columns[1].cells
    assert [(piece.text, piece.mark) for piece in segments_of(cell)[1]] == [
        ("Call ", ""),
        ("#" * 12, "changed"),
        (" or ", ""),
        ("ida@northmail.org", "left"),
    ]
    event = AuditEvent.objects.first()
    assert (event.action, event.actor, event.details) == (
        "preview.viewed",
        "engineer",
        {"table": "calls.csv", "rows": 10},
    )
    auditor = save_user(actor=None, username="auditor", roles=["auditor"], may_preview=True)
    with pytest.raises(Forbidden):
        preview(auditor, calls, "calls.csv")


def test_a_preview_uses_a_new_key_and_takes_unfinished_rules(world, postgres):
    source = postgres.database("""CREATE TABLE a (id bigint PRIMARY KEY);
        CREATE TABLE b (a bigint REFERENCES a, x text);
        CREATE TABLE c (n int); INSERT INTO a VALUES (123456789012); INSERT INTO b VALUES (123456789012, 'open')""")
    job = world.job(source.seen_by("reader"), postgres.target(), {"public.a": {"id": "key"}})
    first, second = (preview(world.officer, job, "public.b").columns for _ in range(2))
    assert len({"123456789012", first[0].cells[0].masked, second[0].cells[0].masked}) == 3
    assert (first[1].technique, first[1].cells[0].masked) == (None, None)
    assert preview(world.officer, job, "public.c").columns[0].cells == []


def test_only_the_file_that_the_run_wrote_can_be_downloaded(world, calls):
    old, run = world.attempt(calls), world.attempt(calls)
    assert b"Call ####" in b"".join(download_file(actor=world.engineer, run=run, name="calls.csv").chunks)
    assert AuditEvent.objects.first().action == "copy.downloaded"
    (world.files / "folder1/calls.csv").write_text("Zip,Notes\n02155,the original again\n")
    for asked, name, cause in [
        (old, "calls.csv", "replaced"),
        (run, "../folder0/calls.csv", "no file"),
        (run, "calls.csv", "no longer"),
    ]:
        with pytest.raises(Refusal, match=cause):
            download_file(actor=world.engineer, run=asked, name=name)
