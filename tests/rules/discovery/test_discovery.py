"""The columns' labels here are model-labelled."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from connections.models import Connection
from connections.names import Place
from connections.services import check_connection
from governance.errors import Conflict
from governance.models import AuditEvent
from masking.words import words
from rules.discovery import accepting, services
from rules.discovery.classifying import named_by
from rules.discovery.drafts import Advice
from rules.models import Ruleset, Scan
from tests.support.world import kept


def pick(name):
    return f"(ARRAY{list(words(name)[100::4])})[1 + n % 120]"


SHOP = f"""
CREATE TYPE faith AS ENUM ('none', 'other');
CREATE TABLE customer (id serial PRIMARY KEY, c1 text, c2 varchar(12) NOT NULL, c3 text UNIQUE, c4 text, c5 text,
    c6 text,
    c7 bigint, ssn int, born date, gender char(1) NOT NULL CHECK (gender IN ('F', 'M')), religion faith NOT NULL,
    email_verified bool, phone_type text, slug text, hash text, seen inet, profile jsonb, by_mail jsonb, others text[],
    search tsvector NOT NULL, total numeric, made timestamp, colour text,
        twice int GENERATED ALWAYS AS (id * 2) STORED);
INSERT INTO customer SELECT n, first, last, 'quill' || n || '@northmail.org', '(617) 555-' || 1000 + n,
    n || ' Cindermoss Road', '529-41-' || 1000 + n, CASE WHEN n = 1 THEN 4111111111111111 END, 529410000 + n,
    '1980-01-01'::date + n, 'M', 'other', true, 'mobile', lower(last) || '-' || n, '$2b$10$' || repeat('a', 50) || n,
    '10.0.0.1'::inet + n,
    jsonb_build_object('theme', 'dark', 'contact', jsonb_build_object('email', 'q' || n || '@northmail.org'),
        'Zxyrbel', '617-555-0142'),
    jsonb_build_object('k' || n || '@northmail.org', 1), ARRAY['o' || n || '@northmail.org'], to_tsvector('simple',
        last),
    n * 1.5, now(), (ARRAY['Black', 'White', 'Green', 'Brown', 'Gray'])[1 + n % 5]
FROM generate_series(1, 200) n, LATERAL (SELECT {pick("first_names")} AS first, {pick("last_names")} AS last) names;
CREATE TABLE purchase (id serial PRIMARY KEY, buyer int REFERENCES customer, quantity int);
INSERT INTO purchase SELECT n, n, n % 9 FROM generate_series(1, 200) n;
CREATE TABLE ticket (id int PRIMARY KEY, customer_id int, product_id int, body text, title text);
INSERT INTO ticket SELECT n, n, n, 'The parcel came late and the box was wet. ' || CASE WHEN n = 77 THEN
    'Card 4111 1111 1111 1111' ELSE '' END, 'Late'
FROM generate_series(1, 200) n;
"""
HOLDS = {
    "customer.c1": "PERSON_NAME",
    "customer.c2": "PERSON_NAME",
    "customer.c3": "EMAIL_ADDRESS",
    "customer.c4": "PHONE_NUMBER",
    "customer.c5": "STREET_ADDRESS",
    "customer.c6": "US_SOCIAL_SECURITY_NUMBER",
    "customer.c7": "CREDIT_CARD_NUMBER",
    "customer.ssn": "US_SOCIAL_SECURITY_NUMBER",
    "customer.born": "DATE_OF_BIRTH",
    "customer.gender": "GENDER",
    "customer.religion": "RELIGIOUS_TERM",
    "customer.slug": "PERSON_NAME",
    "customer.hash": "PASSWORD",
    "customer.seen": "IP_ADDRESS",
    "customer.profile": "EMAIL_ADDRESS",
    "customer.by_mail": "EMAIL_ADDRESS",
    "customer.others": "EMAIL_ADDRESS",
    "customer.search": "PERSON_NAME",
    "ticket.body": "CREDIT_CARD_NUMBER",
}


def holdings(advice):
    return {str(place).removeprefix("public."): held for place in advice.columns if (held := advice.info_type(place))}


def test_columns_are_told_by_their_names_and_values_and_none_is_stored(world, postgres):
    advice = world.discover(postgres.database(SHOP).seen_by("reader"))
    assert holdings(advice) == HOLDS
    assert (
        advice.findings[Place("public.customer", "c3")].reason
        == "200 of 200 distinct sampled values look like e-mail addresses."
    )
    paths = advice.suggestion(Place("public.customer", "profile"))["paths"]
    assert paths == {"$..email": "email", "$": {"technique": "redact", "scope": "prose"}}
    assert {p: f.refers_to for p, f in advice.findings.items() if f.refers_to} == {
        ("public.ticket", "customer_id"): ("public.customer", "id")
    }
    stored = json.dumps([advice.scan.document, *AuditEvent.objects.values_list("details_json")])
    assert not [value for value in ("northmail", "Zxyrbel", "4111", "Cindermoss") if value in stored]


@pytest.mark.parametrize("profiles", [[], ["hipaa_safe_harbor", "pci_dss", "gdpr_special_categories"]])
def test_the_draft_runs_as_it_is(world, postgres, profiles):
    source, target = postgres.database(SHOP), postgres.target()
    world.apply(connections=[{"name": "shop", "role": "source", "url": source.url, "profiles": profiles}])
    world.mask(source, target, world.discover(Connection.objects.get(name="shop")).draft().tables)
    copy = target.dump()
    assert not [
        value for value in ("northmail", "4111 1111", "4111111111111111", "Cindermoss", "555-0142") if value in copy
    ]
    assert (
        target.value("SELECT count(*) FROM ticket t JOIN customer c ON c.id = customer_id AND c.total = t.id * 1.5")
        == 200
    )


def test_the_whole_table_is_sampled(world, postgres):
    source = postgres.database("""CREATE TABLE t AS SELECT repeat('x', 200) AS pad,
        CASE WHEN n > 90000 THEN n || '@northmail.org' ELSE 'none' END AS late FROM generate_series(1, 100000) n""")
    rows = "".join(f"{n},{'ida@northmail.org' if n == 49_000 else ''}\n" for n in range(50_000))
    assert holdings(world.discover(source)) == {"t.late": "EMAIL_ADDRESS"}
    assert holdings(world.discover(world.folder({"a.csv": "n,rare\n" + rows}))) == {"a.csv.rare": "EMAIL_ADDRESS"}


def test_files_that_join_still_do_and_a_broken_one_is_named(world):
    ids = [f"5d0c7a1e-93b4-4f62-8a17-{n:012}" for n in range(3000)]
    source, target = (
        world.folder(
            {
                "people.csv": "Id,Email,Born\n"
                + "".join(f"{id},p{n}@northmail.org,{n % 28 + 1}/02/1980\n" for n, id in enumerate(ids)),
                "visits.csv": "WHO,n\n" + "".join(f"{id},1\n" for id in ids[::7]),
                "broken.csv": "a,b\n" + "1,2\n" * 90_000 + "1,2,3\n4,5\n",
            }
        ),
        world.folder(),
    )
    advice = world.discover(source)
    assert "broken.csv, line 90002" in advice.scan.problems[0]
    assert advice.draft().tables["people.csv"]["Id"] == "keep"
    draft = Advice(advice.source, masks_keys=True).draft().tables
    assert draft["people.csv"]["Born"] == {"technique": "date_shift", "order": "day_first"}
    world.mask(source, target, draft)
    assert {row["WHO"] for row in target.rows("visits.csv")} < {row["Id"] for row in target.rows("people.csv")} - set(
        ids
    )


@pytest.mark.parametrize(
    ("name", "info_type"),
    [
        ("billingAddress2", "STREET_ADDRESS"),
        ("Email Address", "EMAIL_ADDRESS"),
        ("last_login_ip_address", "IP_ADDRESS"),
        ("address_zip", "POSTAL_CODE"),
        ("encrypted_password", "PASSWORD"),
        ("reset_password_token", "AUTH_TOKEN"),
        ("SURNAME", "PERSON_NAME"),
        *(
            (name, None)
            for name in ("address_id", "email_opt_in", "has_phone", "last_update", "package", "password_reset_at")
        ),
    ],
)
def test_what_a_name_suggests(name, info_type):
    assert next((detector.info_type for detector in named_by(name)), None) == info_type


@pytest.fixture
def job(world):
    source = world.folder(
        {"p.csv": "n,a,note\n1,ida@northmail.org,Paid by card 4111 1111 1111 1111 at the front desk today\n"}
    )
    return world.job(source, world.folder(), {"p.csv": kept("n", "a", note="redact")})


def test_keeping_a_finding_needs_a_reason_under_any_name_of_the_source(world, job):
    assert "Discovery has not looked" in str(world.request(job).notes.warnings)
    world.discover(SimpleNamespace(url=job.source.url))
    assert "p.csv.a is kept, but discovery found e-mail addresses" in world.refused(job)
    world.apply(
        rulesets=[
            {
                "name": job.name,
                "tables": {"p.csv": kept("n", note="redact", a={"technique": "keep", "reason": "Ours."})},
            }
        ]
    )
    assert world.request(job).sensitive_kept == 1


def test_profiles_see_what_is_inside_text(world, job):
    world.discover(job.source)
    world.demand(job, profiles=["pci_dss"])
    for note in ({"technique": "keep", "reason": "Needed."}, {"technique": "redact", "info_types": ["URL"]}):
        world.apply(rulesets=[{"name": job.name, "tables": {"p.csv": kept("n", a="email", note=note)}}])
        assert "PCI DSS: p.csv.note holds card numbers" in world.refused(job)


def test_a_correction_survives_a_scan_and_the_approver_hears_of_it(world, job):
    world.discover(job.source)
    for column, info_type in (("a", "NONE"), ("n", "MEDICAL_RECORD_NUMBER")):
        accepting.correct(actor=world.engineer, source=job.source, places=[Place("p.csv", column)], info_type=info_type)
    job.source.refresh_from_db()
    note = {"technique": "redact", "scope": "prose"}
    assert world.discover(job.source).draft().tables["p.csv"] == {"n": "key", "a": "keep", "note": note}
    assert "an engineer marked it as not sensitive" in str(world.request(job).notes.warnings)


def test_after_drift_one_step_drafts_only_the_new_columns(world, job):
    assert world.discover(job.source).scan.changes is None
    (world.files / "folder0/p.csv").write_text("n,a,note,tel\n1,none,fine,617-555-0142\n")
    check_connection(actor=world.engineer, connection=job.source)
    with pytest.raises(Conflict, match=r"p\.csv\.tel is new"):
        Advice(job.source).draft()
    services.request_draft(actor=world.engineer, ruleset=job.ruleset)
    services.perform_scan(Scan.objects.get().pk)
    assert Ruleset.objects.get().tables == {"p.csv": kept("n", "a", note="redact", tel="phone")}
    said = {change["column"]: change["what"] for change in Scan.objects.get().changes}
    assert (said["a"], said["tel"]) == (
        "held e-mail addresses and now holds nothing sensitive",
        "is new, and holds phone numbers",
    )


def test_a_failed_or_abandoned_scan_says_so_and_keeps_the_findings(world, job, api_as):
    world.discover(job.source)
    (world.files / "folder0").rename(world.files / "moved")
    assert "does not exist" in world.discover(job.source).scan.problems[0]
    services.request_scan(actor=world.engineer, source=job.source)
    Scan.objects.update(heartbeat_at=timezone.now() - timedelta(hours=1))
    services.sweep_scans()
    shown = api_as("auditor").get(f"/api/v1/connections/{job.source}/inventory/").json()
    assert (shown["state"], shown["problems"]) == ("failed", ["The worker died. Run discovery again."])
    assert [(c["info_type"], c["suggestion"]) for c in shown["tables"][0]["columns"][:2]] == [
        (None, "keep"),
        ("EMAIL_ADDRESS", "email"),
    ]
