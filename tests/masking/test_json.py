import json
import random

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masking.documents import json_shapes
from masking.joined import JoinedTexts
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


@pytest.mark.parametrize(
    "broken", ['{"theme": "Quill', '{"theme": ["Quill"}', '] "Quill" [', '"Quill": 1', "C:\\Quill"]
)
def test_broken_json_is_scrambled_and_leaves_its_neighbours_whole(broken):
    whole = '{"theme": "d\\"a\\\\", "name": "Quill"}'
    results = mask("json", [whole, broken, whole], kind="JSON", paths={"$.theme": "keep"})
    assert "Quill" not in "".join(results)
    assert results[0] == results[2]
    assert json.loads(results[2])["theme"] == 'd"a\\'


def test_documents_of_one_shape_are_masked_like_any_others(monkeypatch):
    draw = random.Random(0)

    def document():
        values = [
            draw.choice(["Ida", "", 'é"\\', "a, b"]),
            draw.choice([7, -1.5e30, 40, True] * 3 + [None, [], [1, 2]]),
        ]
        key = draw.choice(["b"] * 9 + ["c", "bb", "ida@mail.org", "ida@mail.org"])
        pair = [draw.choice([1, 2, 3, 4, 10]), draw.choice([5, 6, 7, 8, 50])]
        return json.dumps({"a": values, key: "Quill", "pair": pair, "gone": "x", "no": None})

    cells = [document() for _ in range(600)] + ['{"a": ["x", 1}'] * 30 + ["7", "{}"]
    paths = {"$.b": "keep", "$.gone": "nullify", "$.pair[0]": "keep"}
    one_by_one = mask("json", cells, kind="JSON", paths=paths)
    monkeypatch.setattr(json_shapes, "FEWEST_QUOTES", 100)
    for some in (cells, [cell for cell in cells if "@" in cell]):
        texts = pl.Series(some)
        assert list(json_shapes.common_shapes(texts, JoinedTexts(texts)))
        expected = [one_by_one[cells.index(cell)] for cell in some]
        assert mask("json", some, kind="JSON", paths=paths) == expected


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
