"""The model for names, run for real."""

import numpy as np
import polars as pl
import pytest

from rules.inspection.name_model import finder
from rules.inspection.name_model.finder import ModelFinder
from rules.inspection.name_model.loading import configured_model

pytestmark = pytest.mark.slow


@pytest.fixture
def model(settings):
    settings.MASKGOV_NER_MODEL = "dslim/distilbert-NER"
    return configured_model()


@pytest.fixture
def shown(model, monkeypatch):
    """Return a list that grows by each passage that the model reads."""
    network = finder._network(model.folder)
    entities_in = network.entities_in
    passages = []
    monkeypatch.setattr(network, "entities_in", lambda texts: passages.extend(texts) or entities_in(texts))
    return passages


def quotes(find, texts):
    return [(row, texts[row][start:end], label) for row, start, end, label in find(pl.Series(texts)).iter_rows()]


def test_entities_are_placed_in_each_text_that_has_the_passage(model, shown):
    texts = ["Yesterday Obama flew to Paris.", "", "It rained 😀. Yesterday Obama flew to Paris. It was late."]
    assert quotes(ModelFinder(model), texts) == [
        (0, "Obama", "PER"),
        (0, "Paris", "LOC"),
        (2, "Obama", "PER"),
        (2, "Paris", "LOC"),
    ]
    assert shown == texts[:1]


def test_a_passage_longer_than_the_model_reads_is_read_to_its_end(model):
    text = "we saw Paris and " * 70 + "then we met Angela Merkel there"
    assert quotes(ModelFinder(model), [text])[-1] == (0, "Angela Merkel", "PER")


def test_only_recent_passages_are_remembered_and_only_by_one_finder(model, shown, monkeypatch):
    monkeypatch.setattr(finder, "_MOST_REMEMBERED", 2)
    find = ModelFinder(model)
    for name in ["Obama", "Merkel", "Obama", "Macron", "Obama", "Merkel"]:
        assert quotes(find, [f"We met {name}."]) == [(0, name, "PER")]
    assert shown == ["We met Obama.", "We met Merkel.", "We met Macron.", "We met Merkel."]
    assert "Obama" not in repr(vars(find))
    ModelFinder(model)(pl.Series(["We met Merkel."]))
    assert len(shown) == 5


def test_a_texts_scores_are_the_same_to_the_bit_in_any_batch(model):
    network = finder._network(model.folder)
    batch = np.random.default_rng(0).integers(1000, 20_000, (7, 11)).tolist()
    alone = np.concatenate([network.scores([tokens]) for tokens in batch])
    assert np.array_equal(network.scores(batch), alone)


@pytest.mark.parametrize("architecture", ["bert", "deberta-v2", "modernbert", "t5"])
def test_eight_bits_change_the_results_of_any_architecture_only_a_little(architecture):
    import torch
    from transformers import AutoConfig, AutoModelForTokenClassification

    from rules.inspection.name_model.int8 import quantise

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 100, "pad_token_id": 0}
    network = AutoModelForTokenClassification.from_config(AutoConfig.for_model(architecture, **sizes)).eval()
    tokens = torch.randint(3, 99, (4, 13))
    with torch.inference_mode():
        exact = network(input_ids=tokens).logits
        quantise(network)
        error = (network(input_ids=tokens).logits - exact).abs().max()
    assert 0 < error < 0.05 * exact.abs().max()
