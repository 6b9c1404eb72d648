import pytest

from rules.rule import Rule
from rules.rulesets.exposure import exposes_more


def test_any_two_versions_can_be_compared(world, api_as):
    for tables in ({"a": {"x": "email", "y": "keep"}}, {"b": "empty"}, {"b": "empty"}, {"a": {"x": "keep"}}):
        world.apply(rulesets=[{"name": "r", "tables": tables}])
    client = api_as("auditor")
    assert [version["number"] for version in client.get("/api/v1/rulesets/r/versions/").json()["results"]] == [1, 2, 3]
    found = client.get("/api/v1/rulesets/r/differences/?before=1&after=3").json()["differences"]
    assert [(d["what"], d["now"][:7], d["exposes_more"]) for d in found] == [
        ("a.x", "keep: C", True),
        ("a.y", "No rule", False),
        ("b", "Copied ", False),
    ]
    assert client.get("/api/v1/rulesets/r/differences/?before=1&after=4").status_code == 404


def in_branch(rule):
    return {"technique": "case", "when": [{"if": "kind = 'a'", "then": rule}], "else": "keep"}


def in_document(rule):
    return {"technique": "document", "paths": {"$.a": rule}}


@pytest.mark.parametrize("placed", [dict, in_branch, in_document])
@pytest.mark.parametrize(
    ("technique", "option", "weaker", "stronger"),
    [("date_shift", "days", 30, 365), ("partial", "visible", 4, 2), ("noise", "percent", 5, 50)],
)
def test_an_option_protects_less_only_one_way(placed, technique, option, weaker, stronger):
    weak, strong = (Rule.parse(placed({"technique": technique, option: value})) for value in (weaker, stronger))
    assert (exposes_more(weak, strong), exposes_more(strong, weak)) == (False, True)
