import json

import pytest

from governance.errors import Refusal
from rules.admin.template_forms import TemplateEditor
from rules.importers.cloud_dlp import import_template
from rules.inspection.redaction import RedactionSpec, redact_texts
from rules.models import InspectionTemplate

PHONE, BADGE = [{"name": "PHONE_NUMBER"}], [{"name": "BADGE"}]
INSPECT = {
    "name": "projects/shop/inspectTemplates/notes",
    "displayName": "Notes",
    "createTime": "2025-01-01T00:00:00Z",
    "inspectConfig": {
        "infoTypes": PHONE,
        "includeQuote": True,
        "limits": {"maxFindingsPerItem": 1},
        "minLikelihoodPerInfoType": [{"infoType": PHONE[0], "minLikelihood": 4}],
        "customInfoTypes": [
            {"infoType": BADGE[0], "regex": {"pattern": r"\bB-\d{5}"}, "likelihood": "UNLIKELY"},
            {"info_type": {"name": "PROJECT"}, "dictionary": {"word_list": {"words": ["blue heron"]}}},
        ],
        "ruleSet": [
            {
                "infoTypes": BADGE,
                "rules": [
                    {
                        "hotwordRule": {
                            "hotwordRegex": {"pattern": "(?i)badge"},
                            "proximity": {"windowBefore": 20},
                            "likelihoodAdjustment": {"fixedLikelihood": "VERY_LIKELY"},
                        }
                    },
                    {"exclusionRule": {"regex": {"pattern": "B-00000"}, "matchingType": "MATCHING_TYPE_FULL_MATCH"}},
                ],
            }
        ],
    },
}
HIDE = {
    "maskingCharacter": "#",
    "numberToMask": -2,
    "charactersToIgnore": [{"commonCharactersToIgnore": "PUNCTUATION"}],
}


def deidentify(*transformations):
    return {"deidentifyConfig": {"infoTypeTransformations": {"transformations": transformations}}}


def load(world, document, encoding="utf-8"):
    return import_template(actor=world.engineer, name="notes", content=json.dumps(document).encode(encoding))


@pytest.fixture
def imported(world):
    load(world, INSPECT, "utf-16")
    return load(
        world,
        deidentify(
            {"infoTypes": PHONE, "primitiveTransformation": {"characterMaskConfig": HIDE}},
            {"primitiveTransformation": {"replaceWithInfoTypeConfig": {}}},
        ),
    )


def test_both_kinds_of_template_join(world, imported):
    text = "Badge B-00000 番B-40917 of Blue Heron, 617-555-0142, 555-0142, B-11111"
    [result] = redact_texts(actor=world.engineer, spec=RedactionSpec(template="notes", texts=[text])).results
    assert result.text == "Badge B-00000 番[BADGE] of [PROJECT], ###-###-##42, 555-0142, B-11111"


def test_the_page_and_the_policy_lose_nothing(world, imported, web_as):
    editor, before = TemplateEditor(imported, None), imported.as_policy()
    forms = [editor.main, *(form for formset in editor.sets.values() for form in (formset.management_form, *formset))]
    typed = {field.html_name: field.value() for form in forms for field in form if field.value() not in (None, False)}
    assert web_as("engineer").post(f"/admin/rules/inspectiontemplate/{imported.pk}/change/", typed).status_code == 302
    assert InspectionTemplate.objects.get().as_policy() == before
    assert world.apply(templates=[before])["changed"] == []


@pytest.mark.parametrize(
    ("document", "named"),
    [
        ({"inspectConfig": {"infoTypes": [*PHONE, {"name": "JAPAN_BANK_ACCOUNT"}]}}, "JAPAN_BANK_ACCOUNT"),
        ({"inspectConfig": {"customInfoTypes": [{"infoType": BADGE[0], "storedType": {"name": "x"}}]}}, "storedType"),
        ({"inspectConfig": {"customInfoTypes": [{"infoType": BADGE[0], "regex": {"pattern": "(a"}}]}}, "character 1"),
        (deidentify({"primitiveTransformation": {"cryptoHashConfig": {}}}), "cryptoHashConfig"),
        (deidentify({"primitiveTransformation": {}}), "no transformation"),
        ({"deidentifyConfig": {"recordTransformations": {"fieldTransformations": [1]}}}, "recordTransformations"),
        ([INSPECT], "no inspectConfig"),
    ],
)
def test_what_cannot_be_translated_is_refused(world, document, named):
    with pytest.raises(Refusal, match=named):
        load(world, document)
    assert not InspectionTemplate.objects.exists()


def test_null_stands_for_the_default(world):
    plain = load(world, {"inspectConfig": {"infoTypes": PHONE}}).as_policy()
    InspectionTemplate.objects.filter(name="notes").delete()
    with_nulls = {"displayName": None, "inspectConfig": {"infoTypes": PHONE, "ruleSet": None, "minLikelihood": None}}
    assert load(world, with_nulls).as_policy() == plain
