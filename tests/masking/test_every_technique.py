"""What the declarations promise, tried on every technique."""

import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masking.context import Context
from masking.examples import TypedRow
from masking.keys import KeyMaterial
from masking.reference import reference_page
from masking.step import MaskingStep
from masking.techniques import TECHNIQUES
from tests.support.masks import KEY, mask

MASKS = [name for name, found in TECHNIQUES.items() if name != "keep" and not found.gives_null]
KEYLESS = {"constant", "expression", "generalize", "partial", "password", "redact"}
LEAVES_PART = {"expression", "partial", "redact"}
GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text(encoding="utf-8"))
LOOK_ALIKES = [
    r"-?[0-9]{1,22}",
    r"\+?[0-9 ()-]{5,16}",
    r"[0-9]{3}-?[0-9]{2}-?[0-9]{4}",
    r" ?[a-cA-C]{1,2}@[xX]\.yz ?",
    r"\w{1,9},? \w{1,9}",
]
values = st.lists(
    st.one_of(st.text(max_size=50), *(st.from_regex(shape, fullmatch=True) for shape in LOOK_ALIKES)),
    min_size=1,
    max_size=20,
)


def masked(name, originals, **more):
    order = {"order": "day_first"} if "order" in TECHNIQUES[name].options.model_fields else {}
    return mask(name, originals, **more, **order, **TECHNIQUES[name].example_options or {})


@pytest.mark.parametrize("name", MASKS)
def test_golden_vectors(name):
    """A key must keep giving these values. Add to golden.json; never change it."""
    for case in GOLDEN[name]:
        assert mask(name, case["values"], **case.get("with", {})) == list(case["values"].values())


@pytest.mark.parametrize("name", MASKS)
def test_null_and_empty_stay(name):
    blanks = [None, "", " "] if TECHNIQUES[name].trims else [None, ""]
    assert masked(name, blanks) == blanks
    assert masked(name, []) == []


@pytest.mark.parametrize("name", MASKS)
@settings(max_examples=25)
@pytest.mark.slow
@given(values)
def test_a_result_depends_on_nothing_but_its_value(name, originals):
    assert masked(name, [None, *originals])[1:] == [masked(name, [value])[0] for value in originals]


@pytest.mark.parametrize("name", sorted(set(MASKS) - KEYLESS))
def test_another_key_gives_other_results(name):
    originals = [TECHNIQUES[name].example]
    assert len({masked(name, originals, key=KeyMaterial(bytes([n]) * 32))[0] for n in range(5)}) > 3


@pytest.mark.parametrize("name", [name for name in MASKS if not TECHNIQUES[name].sets_length])
@pytest.mark.slow
@given(values, st.none() | st.integers(1, 40))
def test_results_fit(name, originals, width):
    minimum = TECHNIQUES[name].min_width
    width = width if width and width < minimum else None
    for original in originals[:5]:
        room = max(len(original), width or minimum, 1)
        assert len(masked(name, [original], width=width, max_length=room)[0]) <= room


@pytest.mark.parametrize("name", [name for name in MASKS if TECHNIQUES[name].one_to_one])
@pytest.mark.slow
@given(values, st.sampled_from([None, 10, 25]))
def test_one_to_one_claims(name, originals, width):
    originals = {spelling for value in originals for spelling in (value, value.upper(), value.lower(), value + " ")}
    assert len(set(masked(name, originals, width=width))) == len(originals)


@pytest.mark.parametrize("name", sorted(set(MASKS) - LEAVES_PART))
@pytest.mark.parametrize(
    "word", ["Пётр Иванович", "山田太郎左衛門", "Ελευθερία", "محمدعبدالله", "Þórðardóttir", "٠١٢٣٤٥٦٧", "ᦀᦁᦂᦃᦄᦅ"]
)
def test_no_script_passes_through(name, word):
    [result] = masked(name, [word])
    assert sum(old == new for old, new in zip(word, result, strict=False)) < len(word) / 2


@pytest.mark.parametrize("name", [name for name in MASKS if TECHNIQUES[name].trims])
def test_spaces_round_a_value_do_not_change_its_mask(name):
    example = TECHNIQUES[name].example
    assert masked(name, [f" {example}\u00a0"])[0].strip() == masked(name, [example])[0]


def test_values_that_came_through_are_counted_unless_they_hold_nothing():
    same = pl.Series(["--", "", None, "42", "abc"])
    context = Context(KEY, row=TypedRow({"value": same}))
    MaskingStep.parse({"technique": "expression", "sql": "LOWER(value)"}).apply(same, context)
    assert (context.stats.filled, context.stats.missed) == (3, 2)


def test_nullify_leaves_nothing():
    assert mask("nullify", ["a", "", None]) == [None] * 3


def test_the_manual_page_is_the_generated_one():
    """To bring it up to date: python manage.py techniques > docs/techniques.md"""
    assert (Path(__file__).parents[2] / "docs/techniques.md").read_text(encoding="utf-8") == reference_page()
