"""Which names the word lists find in prose. All of it is invented, and its labels are model-labelled."""

from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masking.detector import Likelihood
from masking.detectors.names import find_names
from masking.inspection.corpus import Corpus

LABELLED = [
    "[Bill] will call you about the bill.",
    "I asked [Pat] and [Sue] to look, but [Rob] is out until Monday.",
    "[Sue],\nthe contract is attached.",
    "Cheers,\n[JM]",
    "Our server [Kaylee] was friendly, and the Pad Thai was good.",
    "Mrs. [Church] teaches third grade.",
    "Assigned to [Zxyrbel]. Reproduced on Firefox with Postgres 14.",
    "[Vrandushenko] then left.",
    "[Ferenc Bell] joined in April. [Bell] then ran Treasury.",
    "To: [Kowalczyk], [Agnieszka]\nSubject: Revised Gas Agreement",
    "[Dale Hatchett/Sales@Acme] on 04/11/2021 09:15 AM",
    "[María del Carmen Ruiz de la Fuente] booked room 12.",
    "cc: [Anne-Marie O'Sullivan], [T. Okonkwo], [Sally B]",
    "i talked to [deepak] and he said its fine",
    "PLEASE CALL [DENISE WALKER] ASAP RE INVOICE",
    "login [ida].[baker]",
    "Herr [Brinkmann] hat wegen der Lieferung angerufen, und die Zahlung ist nicht da.",
    "[Иван Петров] позвонил.",
    "Hope you are well. Mark it as done. Max size is 10 MB.",
    "Great Service, Fair Prices, Highly Recommended!",
    "We flew from San Jose to Santa Barbara, and met at Franklin Insurance.",
    "Open it in MS Word. Error in PaymentService at 7f3abe91.",
    "I wrote to XXXX XXXX about it.",
    "London",
    "",
]
PLAIN = [text.replace("[", "").replace("]", "") for text in LABELLED]


def names_in(texts, least=Likelihood.POSSIBLE):
    corpus = Corpus(pl.Series(texts, dtype=pl.String))
    found = find_names(corpus).filter(pl.col("likelihood") >= least)
    names = [[] for _ in texts]
    for row, quote in zip(corpus.rows_of(found["start"]), corpus.quotes(found), strict=True):
        names[row].append(quote)
    return names


@pytest.mark.parametrize(("labelled", "text"), list(zip(LABELLED, PLAIN, strict=True)), ids=range(len(PLAIN)))
def test_exactly_the_names_are_found(labelled, text):
    assert names_in([text]) == [[part.partition("]")[0] for part in labelled.split("[")[1:]]]


def test_only_full_titled_and_introduced_names_are_likely():
    text = "Priya Raman met Dr. Oak and Jennifer. My name is Zxyrbel."
    assert names_in([text], Likelihood.LIKELY) == [["Priya Raman", "Oak", "Zxyrbel"]]


@settings(max_examples=40, deadline=None)
@given(st.sampled_from(PLAIN), st.lists(st.integers(0, 80), max_size=5))
def test_a_text_gets_the_same_findings_whatever_its_neighbours(text, cuts):
    places = [0, *sorted(cuts), len(text)]
    pieces = [text[start:end] for start, end in pairwise(places)]
    alone = [names_in([piece], Likelihood.VERY_UNLIKELY)[0] for piece in pieces]
    assert names_in(pieces, Likelihood.VERY_UNLIKELY) == alone


def test_a_model_that_takes_a_name_for_a_firm_does_not_unhide_it():
    def everything_is_a_firm(texts):
        rows = pl.int_range(len(texts), eager=True)
        return pl.DataFrame({"row": rows, "start": 0, "end": texts.str.len_chars().cast(pl.Int64), "label": "ORG"})

    texts = pl.Series(PLAIN)
    assert find_names(Corpus(texts, everything_is_a_firm)).equals(find_names(Corpus(texts)))
