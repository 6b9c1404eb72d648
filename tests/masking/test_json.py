import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.masks import mask, mask_one

leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
documents = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=4)
)


def shape(value):
    if isinstance(value, dict):
        return {name: shape(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [*map(shape, value)]
    return "number" if type(value) in (int, float) else type(value)


def masked(document, **paths):
    return json.loads(mask_one("json", json.dumps(document), **paths))


@given(st.lists(st.lists(documents, max_size=3), min_size=1, max_size=4), st.booleans())
def test_structure_and_types_stay(originals, escaped):
    results = mask("json", [json.dumps(original, ensure_ascii=escaped) for original in originals], kind="JSON")
    assert [shape(json.loads(result)) for result in results] == [*map(shape, originals)]


@pytest.mark.parametrize("broken", ['{"theme": "Quill', '{"theme": ["Quill"}', '] "Quill" [', '"Quill": 1'])
def test_broken_json_is_scrambled_and_leaves_its_neighbours_whole(broken):
    whole = '{"theme": "d\\"a\\\\", "name": "Quill"}'
    results = mask("json", [whole, broken, whole], kind="JSON", paths={"$.theme": "keep"})
    assert "Quill" not in "".join(results)
    assert results[0] == results[2]
    assert json.loads(results[2])["theme"] == 'd"a\\'


def test_paths_and_wildcards():
    document = {
        "kids": [{"name": "Osric", "age": 7}, {"name": "Ida"}],
        "a": {"b": {"phone": "415-555-0142"}},
        "x.y": "dark",
        "pin": "884213",
    }
    paths = {"$.kids": "keep", "$.kids[*].name": "first_name", "$..phone": "phone", "$['x.y']": "keep"}
    assert masked(document, paths=paths) == {
        "kids": [{"name": mask_one("first_name", "Osric"), "age": 7}, {"name": mask_one("first_name", "Ida")}],
        "a": {"b": {"phone": mask_one("phone", "415-555-0142")}},
        "x.y": "dark",
        "pin": mask_one("scramble", "884213"),
    }


def test_a_path_does_not_cover_a_longer_name():
    assert masked({"theme": "dark", "theme2": "secret"}, paths={"$.theme": "keep"})["theme2"] != "secret"
