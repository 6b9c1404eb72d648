import pytest

from governance.errors import Refusal
from runs.review.terms import profiles_in_words

REASONED = {"technique": "keep", "reason": "Explicit consent."}


def request(world, profile, info_type, rule):
    job = world.job(world.folder({"a.csv": "x,y\n"}), world.folder(), {"a.csv": {"x": rule, "y": "keep"}})
    world.demand(job, profiles=[profile], info_types={"a.csv": {"x": info_type} if info_type else {}})
    return world.request(job)


@pytest.mark.parametrize(
    ("profile", "info_type", "rule", "said"),
    [
        (
            "hipaa_safe_harbor",
            "DATE_OF_BIRTH",
            "date_shift",
            "HIPAA Safe Harbor: a.csv.x holds dates of birth (identifier C)",
        ),
        ("hipaa_safe_harbor", "MEDICAL_RECORD_NUMBER", "key", "(identifier H), and key gives a code that is derived"),
        ("hipaa_safe_harbor", "GENERIC_ID", "scramble", "(identifier R)"),
        ("hipaa_safe_harbor", None, "ssn", "(identifier G)"),
        ("hipaa_safe_harbor", "POSTAL_CODE", REASONED, "(identifier B), and it is kept"),
        ("pci_dss", "CREDIT_CARD_NUMBER", REASONED, "No reason can waive this"),
        ("pci_dss", None, REASONED | {"allow": ["CREDIT_CARD_NUMBER"]}, "allows card numbers"),
        ("pci_dss", "CVV_NUMBER", "scramble", "may not be stored in any form"),
        ("gdpr_special_categories", "ETHNIC_GROUP", "keep", "Article 9(2)"),
        ("gdpr_special_categories", "MEDICAL_DATA", "scramble", "Article 9(2)"),
    ],
)
def test_what_fails_is_listed(world, profile, info_type, rule, said):
    with pytest.raises(Refusal) as refused:
        request(world, profile, info_type, rule)
    assert said in str(refused.value)


@pytest.mark.parametrize(
    ("profile", "info_type", "rule"),
    [
        ("hipaa_safe_harbor", "DATE_OF_BIRTH", "nullify"),
        ("hipaa_safe_harbor", "PERSON_NAME", "last_name"),
        ("hipaa_safe_harbor", "MEDICAL_DATA", "keep"),
        ("pci_dss", "CREDIT_CARD_NUMBER", "scramble"),
        ("gdpr_special_categories", "MEDICAL_DATA", REASONED),
    ],
)
def test_passing_is_no_claim_of_compliance(world, profile, info_type, rule):
    said = profiles_in_words(request(world, profile, info_type, rule).plan.content)
    assert said.endswith("The other 1 were not checked. This is not a statement of compliance.")


def test_a_foreign_key_holds_what_its_parent_holds_under_any_name_of_the_source(world, postgres):
    source = postgres.database("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int REFERENCES p)")
    job = world.job(source, postgres.target(), {"public.p": {"id": "key"}})
    world.request(job)
    world.demand(job, profiles=["hipaa_safe_harbor"], info_types={"public.p": {"id": "MEDICAL_RECORD_NUMBER"}})
    assert "public.c.p holds medical record numbers" in world.refusal(
        source.seen_by("reader"), postgres.target(), job.ruleset.tables
    )


def test_a_policy_that_does_not_mention_a_safeguard_leaves_it(world):
    job = world.simple_job()
    world.demand(job, officers=2, profiles=["pci_dss"])
    assert (
        world.apply(connections=[{"name": job.source.name, "role": "source", "url": job.source.url}])["changed"] == []
    )
