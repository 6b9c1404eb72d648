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
