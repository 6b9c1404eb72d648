"""Which parts of a text the model for names is shown."""

import polars as pl
import pytest

from rules.inspection.name_model.passages import passages_in

CASES = {
    "The parcel came late. We sent another.": [],
    "one two three four five six Zxyrbel seven eight nine ten eleven twelve": [
        "two three four five six Zxyrbel seven eight nine ten eleven"
    ],
    "Café shut. 😀 Zxyrbél rang! Nothing came of it. We asked Dr. Quux.": ["Zxyrbél rang!", "We asked Dr. Quux."],
    "It was fine. They told Cloud so.": ["They told Cloud so."],
    "Thanks,\nRiver": ["Thanks,\nRiver"],
    "NOTHING WAS DELIVERED. ZXYRBEL TOOK IT.": ["ZXYRBEL TOOK IT."],
    "They wrote to XXXX on XX/XX/2020.": [],
    "ask jennifer about it": ["ask jennifer about it"],
    "the zxyrbel came late": [],
    "田中さんに電話": ["田中さんに電話"],
    "12 345": [],
    "": [],
}


@pytest.mark.parametrize(("text", "expected"), CASES.items())
def test_only_possible_names_are_shown_with_their_neighbours(text, expected):
    assert passages_in(pl.Series([text]), ignores_case=False)["text"].to_list() == expected


def test_passages_do_not_depend_on_other_texts_and_know_their_place():
    texts = [*CASES, *reversed(CASES)]
    passages = passages_in(pl.Series(texts), ignores_case=False)
    assert passages["text"].to_list() == [passage for text in texts for passage in CASES[text]]
    for row, offset, passage in passages.iter_rows():
        assert texts[row][offset:].startswith(passage)


def test_a_model_that_ignores_case_is_shown_unknown_words_in_small_letters():
    texts = pl.Series(["the zxyrbel came late", "the parcel came late"])
    assert passages_in(texts, ignores_case=True)["row"].to_list() == [0]
