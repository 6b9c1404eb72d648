import json
from textwrap import dedent

import pytest

from governance.documents import read_document
from maskgov.policy_check.additions import NewRule
from maskgov.policy_check.editing import with_additions
from maskgov.policy_check.policy_file import CannotCheck

PHONE = {"tel": NewRule("phone", "Why.")}
NOISE = {"no": NewRule({"technique": "noise", "amount": 3}, "Why.")}
BOTH = {"t": PHONE, "new": NOISE, "log": NewRule("empty", "Why.")}
HEAD = "rulesets:\n  - name: shop\n"


def edited(text, tables):
    return with_additions(text.encode(), {"shop": tables}).decode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "t:  # people\n    'id': \"keep\"  # stays\n# next\nu: empty\n",
            "t:  # people\n    'id': \"keep\"  # stays\n    tel: phone  # Why.\n# next\nu: empty\n",
        ),
        ("t:\n  <<: {a: keep,\n    b: keep}", "t:\n  <<: {a: keep,\n    b: keep}\n  tel: phone  # Why."),
        (
            "t:\n  a:\n    reason: >-\n      né\nu: empty\n",
            "t:\n  a:\n    reason: >-\n      né\n  tel: phone  # Why.\nu: empty\n",
        ),
        ("t: {a: keep}\n", "t: {a: keep,\n  # Why.\n  tel: phone}\n"),
        ("t: {\n  a: keep  # stays\n}\n", "t: {\n  a: keep,  # stays\n  # Why.\n  tel: phone\n}\n"),
        ("t: {}  # stays\n", "t:  # stays\n  tel: phone  # Why.\n"),
        ("t:\nu: empty\n", "t:\n  tel: phone  # Why.\nu: empty\n"),
        ("u: &u {a: keep}\nt: *u\n", "u: &u {a: keep}\nt:\n  <<: *u\n  tel: phone  # Why.\n"),
        (
            "t: &t\n  a: keep  # stays\nu: *t\n",
            "t:\n  <<: &t\n    a: keep  # stays\n  tel: phone  # Why.\nu: *t\n",
        ),
    ],
)
def test_a_rule_is_added_in_the_style_of_its_table(before, after):
    def policy(tables):
        return HEAD + "    tables:\n" + "".join(f"      {line}" for line in tables.splitlines(keepends=True))

    assert edited(policy(before), {"t": PHONE}) == policy(after)


@pytest.mark.parametrize(
    "text",
    [
        HEAD,
        HEAD + "    tables: {}\n",
        HEAD + "    tables:\n      t: null\n      log: ~\n",
        HEAD + "    tables:\n      u: &u {a: keep}\n      t: *u",
        "---\nrulesets:\n- tables:\n   t:\n      a: keep\n  name: shop\n...\n",
        "rulesets: [{name: shop, tables: {t: {a: keep,},}}]",
        "rulesets: [{name: shop, tables: {t: &t {a: keep}, u: *t, new: }}]",
        "rulesets:\n- {name: base, tables: &base {u: {a: keep}}}\n- {name: shop, tables: {<<: *base}}",
        '{"rulesets":[{"name":"shop"}]}',
        json.dumps({"rulesets": [{"name": "shop", "tables": {"\U0001f600": "empty", "t": {"a": "keep"}}}]}),
        json.dumps({"rulesets": [{"name": "shop", "tables": {"t": {}, "log": None}}]}, indent="\t"),
        json.dumps({"rulesets": [{"name": "shop", "tables": {"t": {"a": "keep"}}}]}, indent=2),
    ],
)
def test_tables_are_added_however_the_policy_is_written(text):
    tables = read_document(edited(text, BOTH).encode())["rulesets"][-1]["tables"]
    assert (tables["t"]["tel"], tables["log"], str(tables["new"]["no"]["amount"])) == ("phone", "empty", "3")
    assert "tel" not in tables.get("u", {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_encoding_and_the_line_ends_stay(encoding):
    def saved(text):
        return ("\ufeff" + text).replace("\n", "\r\n").encode(encoding)

    text = f"# Größe \U0001f600\n{HEAD}    tables:\n      t:\n        größe: keep\n"
    assert with_additions(saved(text), {"shop": {"t": PHONE}}) == saved(text + "        tel: phone  # Why.\n")


def test_tables_that_rulesets_share_gain_a_rule_only_if_all_of_them_need_it():
    content = dedent("""\
        rulesets:
          - name: shop
            tables: &shared
              t:
                a: keep
          - {name: other, tables: *shared}
        """).encode()
    assert with_additions(content, {"shop": {"t": PHONE}, "other": {"t": PHONE}}).count(b"tel: phone") == 1
    with pytest.raises(CannotCheck, match="add them by hand"):
        with_additions(content, {"shop": {"t": PHONE}})
