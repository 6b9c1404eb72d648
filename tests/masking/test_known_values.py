import polars as pl
import pytest

from masking.context import Context, Resources
from masking.errors import Unmaskable
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus
from masking.known import index
from masking.known.index import KnownValues
from masking.known.origin import Origin, Rarity
from masking.known.search import find_known, searchable
from masking.known.selection import distinctive
from masking.step import MaskingStep
from tests.support.masks import KEY, mask_one

LOGIN = {"technique": "username", "keep_form": True}


def knowing(rule, *values, known=None):
    step, known = MaskingStep.parse(rule), KnownValues() if known is None else known
    for found in distinctive(pl.Series(values), step.declaration.info_type):
        own = MaskingStep.parse(found.technique) if found.technique else step
        known.add(found.values, Origin("person.column", found.info_type, found.rarity, own.model_dump_json(), KEY))
    return known


def found_in(text, known):
    found = find_known(Corpus(pl.Series([text])), known).found
    return found.filter(pl.col("rarity") != Rarity.COMMON_LOGIN)["quote"].to_list()


def redacted(text, known, **options):
    context = Context(KEY, resources=Resources(known_values=lambda texts: known))
    return (
        MaskingStep.parse({"technique": "redact", "scope": "known", **options}).apply(pl.Series([text]), context).item()
    )


@pytest.mark.parametrize(
    ("rule", "value", "text"),
    [
        ("email", "ida.quill@northmail.org", "write to Ida.Quill@Northmail.org."),
        ("email", "ida.quill@northmail.org", "/avatars/user-ida.quill@northmail.org.png"),
        ("email", "ida.quill@northmail.org", "'ida.quill@northmail.org':3"),
        ("phone", "(617) 555-0142", "ring 617.555.0142 2024 times"),
        ("phone", "+1 617 555 0142", "tel:6175550142"),
        ("phone", "617-555-0142 x12", "+16175550142"),
        ("phone", "+33 6 12 34 56 78", "au 06.12.34.56.78 svp"),
        ("phone", "06 12 34 56 78", "0033612345678"),
        ("phone", "+1.6175550142", "+1.6175550142"),
        ("phone", "617-555-0142 / 617-555-0199", "call 617\u2011555\u20110142"),
        ("ssn", "529-41-8836", '{"ssn": 529418836}'),
        ("card", "4111111111111234", "card 4111 1111 1111 1234, on 2024-03-01"),
        ("iban", "NL91ABNA0417164300", "to nl91 abna 0417 1643 00"),
        ("ip", "198.18.10.202", "from 198.18.10.202:443"),
        ("ip", "198.18.10.202", "C6120ACA"),
        ("full_name", "Jürgen Müller", "customer-story-jurgen-muller"),
        ("full_name", "Will Baker", "passport_WillBaker.pdf"),
        ("full_name", "Ida Zandermoss", "Mrs ZANDERMOSS rang"),
        ("full_name", "山田太郎", "山田太郎さんから電話"),
        ("street_address", "7 Cindermoss Close\nMarrowby", "leave at 7 cindermoss close, side door"),
        ("username", "jdoe77", "/people/jdoe77/edit"),
        (LOGIN, "@alice:chat.example", '{"@alice:chat.example": 50}'),
        ("token", "9f86d081884c7d659a2feaa0c55ad015", "reset?t=9f86d081884c7d659a2feaa0c55ad015&x=1"),
        ("scramble", "MRUXKrGnhPGUoUXZwt6b", "key MRUXKrGnhPGUoUXZwt6b"),
    ],
)
def test_a_value_is_found_however_it_is_written(rule, value, text):
    assert found_in(text, knowing(rule, value))


@pytest.mark.parametrize(
    ("rule", "value", "text"),
    [
        ("first_name", "May", "due in May"),
        ("last_name", "Holloway", "Holloway Road"),
        ("full_name", "Support desk", "ask the support desk"),
        ("full_name", "Will Baker", '["Will", "Baker"]'),
        ("username", "admin", "/wp-admin/"),
        ("username", "alice", "Alice in Wonderland"),
        ("username", "notyme", "no tyme"),
        ("username", "jdoe", "R0lGODlhAQ7AAjDoe4AAAC1H5BAEAAA"),
        ("email", "tracker@acme.example", "tracker.acme.example"),
        ("password", "password", "forgot your password"),
        ("phone", "202-403-0112", "2024-03-01 12:30:45"),
        ("phone", "368-774-4276", "42.3687744276"),
        ("phone", "192-168-1020", "192.168.10.20"),
        ("phone", "000-000-0000", "0000000000"),
        ("ip", "127.0.0.1", "127.0.0.1"),
        ("ip", "20.24.11.10", "2024-11-10"),
        ("scramble", "WorkflowTransitionRuleSet", "WorkflowTransitionRuleSet"),
    ],
)
def test_what_common_words_or_other_figures_explain_is_no_match(rule, value, text):
    assert not found_in(text, knowing(rule, value))


def test_only_a_text_that_could_match_calls_for_the_values():
    plain = ["shipped", "2024-03-01 12:30:45+00", "1234.50", "GB", None]
    assert not searchable(pl.Series(plain)).any()
    assert searchable(pl.Series(["zquala", "Will Baker", "6175550142", "alice"])).all()


def test_a_fake_is_the_columns_own_spelt_like_the_text():
    known = knowing(LOGIN, "Jane Rarename", "jane.rarename", "alice", "@bob:chat.example")
    spaced, dotted, common, handle = (
        mask_one("username", value, keep_form=True)
        for value in ("Jane Rarename", "jane.rarename", "alice", "@bob:chat.example")
    )
    assert redacted("Jane_Rarename/Sandbox", known) == spaced.replace(" ", "_") + "/Sandbox"
    assert redacted("by jane.rarename.", known) == f"by {dotted}."
    assert (
        redacted('{"alice": "@bob:chat.example", "a": "alice blue"}', known)
        == f'{{"{common}": "{handle}", "a": "alice blue"}}'
    )
    assert handle.startswith("@")
    assert handle.endswith(":chat.example")


def test_a_name_in_a_slug_agrees_with_its_column():
    fake = mask_one("full_name", "Mei Hughes").lower().replace(" ", "-")
    assert redacted("/home/story-mei-hughes/", knowing("full_name", "Mei Hughes")) == f"/home/story-{fake}/"


def test_distinct_fakes_keep_different_texts_apart():
    names = [f"Zander{one}{other}moss" for one in "bcdfghjklm" for other in "aeiouywxzq"]
    known = knowing("last_name", *names)
    assert len({redacted(f"{name}.pdf", known, distinct=True) for name in names}) == len(names)


def test_the_order_of_gathering_does_not_decide_a_fake():
    one = knowing("last_name", "Zandermoss", known=knowing(LOGIN, "zandermoss"))
    other = knowing(LOGIN, "zandermoss", known=knowing("last_name", "Zandermoss"))
    assert redacted("zandermoss", one) == redacted("zandermoss", other)


def test_many_values_and_a_text_longer_than_a_window_are_searched_whole():
    known = KnownValues()
    for part in range(5):
        knowing("email", *(f"p{part}.{n}@northmail.org" for n in range(20_000)), known=known)
    addresses = [f"p{n % 5}.{n}@northmail.org" for n in range(20_000)]
    assert len(known) == 100_000
    assert found_in(" and ".join(addresses), known) == addresses


def test_past_its_bound_it_refuses_and_repeats_do_not_count(monkeypatch):
    monkeypatch.setattr(index, "MOST_VALUES", 3)
    known = KnownValues()
    for _ in range(3):
        knowing("email", "a1@northmail.org", "a2@northmail.org", known=known)
    with pytest.raises(Unmaskable, match="more than 3"):
        knowing("email", "a3@northmail.org", "a4@northmail.org", known=known)


def test_a_token_masks_alike_with_and_without_its_signs():
    assert mask_one("token", "$-9f86d081884c7d659a2feaa0") == "$-" + mask_one("token", "9f86d081884c7d659a2feaa0")
    assert set(mask_one("token", "HVHSZAL7VBFRDLL73ZTJRTDZZT5OQMEB")) <= set("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567")
    assert MaskingStep.parse("token").declaration.info_type == InfoType.AUTH_TOKEN
