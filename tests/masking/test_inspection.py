"""What is found in text. All of it is invented, and its labels are model-labelled."""

import random
import re
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from masking.context import Context, MaskedColumn, Resources
from masking.detectors import DETECTORS, IN_TEXT
from masking.errors import Unmaskable
from masking.inspection.corpus import Corpus
from masking.inspection.template import Template
from masking.step import MaskingStep
from masking.techniques.redact import RedactOptions, redact
from tests.support.masks import KEY, mask, mask_one

FOUND = {
    "AGE": ["a [35-year-old] man", "aged [72]"],
    "AUTH_TOKEN": ["key [AKIAABCDEFGHIJKLMNOP].", "api_key=[abcdEFGH12345678abcd]", "postgres://[bob:pw1@]db/x"],
    "CANADA_SOCIAL_INSURANCE_NUMBER": ["it is [046 454 286]", "SIN: [046454286]"],
    "CREDIT_CARD_NUMBER": [
        "[4111-1111-1111-1111] 12/25",
        "[3782 822463 10005]",
        "paid with [5555555555554444].",
        "typed [4111 1111 1111 1112]",
    ],
    "CREDIT_CARD_TRACK_NUMBER": ["read [;4111111111111111=25121010000?] twice"],
    "CVV_NUMBER": ["cvv [123]", "PIN is [4471]"],
    "DATE": ["on [March 3, 2020]", "[2020-03-03]", "[3rd of March 2020]"],
    "DATE_OF_BIRTH": ["born on [17.03.1984] in", "DOB: [3/17/84]"],
    "EMAIL_ADDRESS": ["<[ida.o'neil+x@north-mail.co.uk]>.", "宛先は[ida@mail.org]です", "[ida(at)mail(dot)org]"],
    "ETHNIC_GROUP": ["is [Hispanic]"],
    "FINANCIAL_ACCOUNT_NUMBER": ["account no. [12345678]"],
    "FIRST_NAME": ["ask [Priya] Raman"],
    "GENDER": ["a [female] caller"],
    "GOVERNMENT_ID": ["national id: [85.07.30-033.61]"],
    "HEALTH_PLAN_NUMBER": ["policy number [XK-4091771]"],
    "IBAN_CODE": ["to [DE89 3704 0044 0532 0130 00] now", "[gb82west12345698765432]", "[BE68 5390 0754 7034]"],
    "IMEI_HARDWARE_ID": ["IMEI [49-015420-323751-8]"],
    "IP_ADDRESS": ["[192.168.1.20]:8080", "[2001:db8::8a2e:370:7334], twice"],
    "LAST_NAME": ["ask Priya [Raman]"],
    "LOCATION": ["moved to [San Francisco] last year"],
    "LOCATION_COORDINATES": ["at [42.36012, -71.05891]"],
    "MAC_ADDRESS": ["[00:1A:2b:3c:4d:5e]"],
    "MEDICAL_RECORD_NUMBER": ["MRN [A-4091771]"],
    "PASSPORT": ["passport no [K1234567]"],
    "PASSWORD": ["password: [hunter2!]", f"[$2b$10${'a' * 53}]", "her password is [Tr0ub4dor]"],
    "PERSON_NAME": [
        "Spoke to [Mark Brown] about it",
        "Mrs [O'Neil] rang",
        "spoke with [john smith] today",
        "CUSTOMER [MARIA GONZALEZ] CALLED",
        "cc [Mohammed al-Farsi] and [J. R. Tolkien]",
        "[José Ángel Núñez] wrote",
        "My name is [Zxyrbel Quux].",
        "Dear [Priya],",
    ],
    "PHONE_NUMBER": [
        "on [(617) 555-0142], or",
        "Ticket 20240302 for $1,250.00:\n[785.555.0199] after five",
        "[+44 20 7946 0958]",
        "[07700 900123]/[617-555-0142 x12]",
        "tel [55501420]",
        "[6175550142]",
        "[617\u00a0555\u00a00142]",
    ],
    "POLITICAL_TERM": ["votes [Republican]"],
    "POSTAL_CODE": ["in [SW1A 2AA]", "zip code [02155]"],
    "RELIGIOUS_TERM": ["is [Catholic]"],
    "SEXUAL_ORIENTATION": ["is [bisexual]"],
    "STREET_ADDRESS": [
        "Ship to [1600 Pennsylvania Avenue NW, Washington, DC 20500]. Then",
        "[221B Baker Street,\nLondon NW1 6XE] please",
        "in der [Hauptstraße 12a, 10115 Berlin].",
        "[12 rue de la Paix, 75002 Paris].",
        "lives at [42 elm street apt 4] and",
        "[PO Box 118]",
    ],
    "SWIFT_CODE": ["BIC [DEUTDEFF500]"],
    "UK_NATIONAL_HEALTH_SERVICE_NUMBER": ["NHS [943 476 5919]"],
    "UK_NATIONAL_INSURANCE_NUMBER": ["[AB 12 34 56 C]"],
    "URL": ["see [https://shop.test/u/ida?x=1]."],
    "USER_NAME": ["username: [iquill]"],
    "US_BANK_ROUTING_MICR": ["routing [011000015]"],
    "US_DRIVERS_LICENSE_NUMBER": ["driver's license [D1234567]"],
    "US_EMPLOYER_IDENTIFICATION_NUMBER": ["[12-3456789]"],
    "US_HEALTHCARE_NPI": ["NPI [1234567893]"],
    "US_INDIVIDUAL_TAXPAYER_IDENTIFICATION_NUMBER": ["[912-70-1234]"],
    "US_PASSPORT": ["passport [340020013]"],
    "US_SOCIAL_SECURITY_NUMBER": ["[529-41-8836]", "SSN [529418836]", "SSN[999-41-8836]"],
    "VEHICLE_IDENTIFICATION_NUMBER": ["[1HGCM82633A004352]"],
}
HARMLESS = [
    "Order 20240302 on 2024-03-02 12:30:45 for $1,250.00, 3 items, 100-2000 units",
    "550e8400-e29b-41d4-a716-446655440000 and 3.14159265358 in version 1.2.3.4",
    "Please Call Back. Thank You For Your Order. Customer Service Manager. Hi Team.",
    "Will we mark the bill as paid in May? The grace period ends Monday, 10 minutes down the road.",
    "Bank of America in Austin, Texas cites 15 USC 1681 and invoice 4455667788.",
]


def found(text, column="", **template):
    context = Context(KEY, resources=Resources(templates={"t": Template(**template)}), column=column)
    done = redact(pl.Series(["é before", text, None]), RedactOptions(template="t"), context)
    return done.corpus.quotes(done.findings).to_list()


def replaced(text, *replacements, **template):
    context = Context(KEY, resources=Resources(templates={"t": Template(replacements=replacements, **template)}))
    return redact(pl.Series([text]), RedactOptions(template="t"), context).texts.item()


@pytest.mark.parametrize(("name", "labelled"), [(name, text) for name, texts in FOUND.items() for text in texts])
def test_each_detector_finds_exactly_its_value(name, labelled):
    wanted = [part.partition("]")[0] for part in labelled.split("[")[1:]]
    assert found(labelled.replace("[", "").replace("]", ""), info_types=[name]) == wanted


def test_a_hint_hides_no_match():
    draw = random.Random(0)
    examples = [re.sub(r"[][]", "", text) for texts in FOUND.values() for text in texts]
    examples += ["(+33) (6) (1) 2 3 4 5", "WWW.shop.test/ida", "shop.io/ida", "ida%40mail.org", "501234567890"]

    def varied(text):
        text = re.sub("[0-9]", lambda digit: draw.choice([digit[0]] * 8 + ["", str(draw.randrange(10))]), text)
        return re.sub("[ .-]", lambda sign: draw.choice([sign[0]] * 5 + ["", "-", "\u2013", ") ("]), text)

    corpus = Corpus(pl.Series([varied(text) for text in examples for _ in range(200)]))
    for pattern in (pattern for detector in IN_TEXT.values() for pattern in detector.patterns if pattern.hint):
        everywhere = replace(pattern, hint="").find(corpus)
        assert len(everywhere), pattern.regex
        assert pattern.find(corpus).equals(everywhere), pattern.regex


def test_every_type_can_be_sought_at_once():
    assert found("cvv 123 of a female caller", info_types=list(IN_TEXT)) == ["123", "female"]


def test_equal_texts_are_redacted_by_their_own_rows_and_keys():
    class Row:
        def masked_columns(self):
            return [MaskedColumn(None, pl.Series(["K-77x", "Z-1234"] * 3), pl.Series(["A", "B"] * 3))]

    context = Context(KEY, row=Row())
    step = MaskingStep.parse("redact")
    assert step.apply(pl.Series(["see k77x"] * 6), context).to_list() == ["see ####", "see k77x"] * 3
    [(rows, left)] = context.stats.unreplaced
    assert (rows.tolist(), left.to_list()) == ([*range(6)], ["see  | ", "see k77x"] * 3)
    documents = ['{"password": "hunter22"}', '{"model": "hunter22"}'] * 3
    assert mask("redact", documents) == ['{"password": "########"}', '{"model": "hunter22"}'] * 3


def test_every_detector_has_an_example_and_there_are_enough():
    assert set(FOUND) == set(IN_TEXT)
    assert len({detector.info_type for detector in DETECTORS.values()}) > 40


@pytest.mark.parametrize("text", HARMLESS)
def test_the_usual_types_leave_plain_text(text):
    assert found(text) == []


@given(st.lists(st.text(max_size=30), min_size=1, max_size=4))
def test_only_the_finding_changes_whatever_is_around_it(others):
    texts = [f"{other}\n\n| 529-41-8836 |{other}" for other in others]
    for other, text, result in zip(
        others, texts, mask("redact", texts, info_types="US_SOCIAL_SECURITY_NUMBER"), strict=True
    ):
        assert result == text.replace("529-41-8836", "#" * 11), other


@pytest.mark.parametrize(
    ("way", "result"),
    [
        ({}, "On ############."),
        ({"char": "█"}, "On ████████████."),
        ({"replace": "nothing"}, "On ."),
        ({"replace": "info_type"}, "On [PHONE_NUMBER]."),
    ],
)
def test_ways_to_replace(way, result):
    assert mask_one("redact", "On 617-555-0142.", **way) == result


def test_fakes_agree_with_masked_columns():
    values = {"full_name": "Priya Raman", "email": "ida@mail.org", "phone": "(617) 555-0142", "last_name": "Quill"}
    text = "{full_name} wrote from {email} and {phone} to Dr. {last_name}"
    masked = {technique: mask_one(technique, value, domain="x") for technique, value in values.items()}
    assert mask_one("redact", text.format(**values), replace="fake", domain="x") == text.format(**masked)


def test_a_result_that_would_not_fit_is_hidden_instead():
    assert mask("redact", ["a@b.org", "To a@b.org, soon"], replace="info_type", max_length=16) == [
        "[EMAIL_ADDRESS]",
        "To #######, soon",
    ]


BADGE = {"name": "BADGE", "pattern": "B-[0-9]{5}", "likelihood": "UNLIKELY"}


def test_hot_words_move_a_finding_past_the_minimum():
    hot = {"pattern": "(?i)badge", "before": 10, "shift": 1}
    assert found("Badge B-40917, and part number B-11111", custom=[BADGE], hot_words=[hot]) == ["B-40917"]
    assert found("B-40917", custom=[BADGE], min_likelihoods={"BADGE": "unlikely"}) == ["B-40917"]
    by_column = [{"pattern": "badge", "before": 1, "likelihood": "LIKELY"}]
    assert [found("B-40917", name, custom=[BADGE], hot_words=by_column) for name in ("badge_no", "x")] == [
        ["B-40917"],
        [],
    ]


def test_word_lists_ignore_case_and_punctuation_but_not_boundaries():
    custom = [{"name": "PROJECT", "words": ["blue heron", "Zoë"]}]
    assert found("BLUE-Heron7, blue herons, zoe, blue", custom=custom) == ["BLUE-Heron", "zoe"]


def test_a_group_narrows_a_finding():
    assert found("id=4471;", custom=[{"name": "X", "pattern": "id=([0-9]+);", "groups": [1]}]) == ["4471"]


@pytest.mark.parametrize(
    ("exclusion", "left"),
    [
        ({"pattern": ".*@shop.test"}, ["ida@mail.org"]),
        ({"pattern": "shop"}, ["help@shop.test", "ida@mail.org"]),
        ({"pattern": "shop", "match": "partial"}, ["ida@mail.org"]),
        ({"pattern": "shop", "match": "inverse"}, ["help@shop.test"]),
        ({"words": ["HELP@shop.test"]}, ["ida@mail.org"]),
        ({"words": ["help"]}, ["help@shop.test", "ida@mail.org"]),
        ({"words": ["help"], "match": "partial"}, ["ida@mail.org"]),
        ({"near": "ours", "before": 6}, ["ida@mail.org"]),
        ({"inside": ["OURS"]}, ["ida@mail.org"]),
        ({"pattern": ".+", "info_types": ["URL"]}, ["help@shop.test", "ida@mail.org"]),
    ],
)
def test_exclusions(exclusion, left):
    ours = {"name": "OURS", "pattern": r"ours: \S+", "only_for_exclusions": True}
    assert found("ours: help@shop.test or ida@mail.org", custom=[ours], exclusions=[exclusion]) == left


@pytest.mark.parametrize(
    ("way", "result"),
    [
        ({"count": -2, "skip": "-"}, "###-###-##42"),
        ({"count": -3, "skip": "-", "reverse": True}, "617-###-####"),
        ({"count": 5, "char": "*"}, "*****55-0142"),
        ({"replace": "text", "text": "$1"}, "$1"),
        ({"replace": "nothing", "info_types": ["URL"]}, "############"),
    ],
)
def test_a_templates_replacements(way, result):
    assert replaced("617-555-0142", way) == result


def test_a_users_pattern_is_found_all_through_a_long_text():
    assert len(found("x" * 7 + " B-40917" * 9000, custom=[BADGE], min_likelihood="UNLIKELY")) == 9000


def test_an_unknown_info_type_is_refused_by_name():
    with pytest.raises(ValidationError, match=r"cannot find PHONE_NUMBERS in text\. Use PHONE_NUMBER.*JAPAN_BANK"):
        Template(info_types=["phone numbers", "JAPAN_BANK"])
    with pytest.raises(Unmaskable, match="needs the template gone"):
        mask_one("redact", "x", template="gone")
