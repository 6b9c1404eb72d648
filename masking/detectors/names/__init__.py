"""Detects people's names in English prose, by word lists, by nearby words, and by the model if there is one."""

import polars as pl

from masking.columns import TEXT_ONLY
from masking.detector import Detector, Likelihood
from masking.detectors.names.grading import graded_names
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, overlaps


def find_names(corpus: Corpus) -> pl.DataFrame:
    found = graded_names(corpus)
    entities = corpus.entities
    if entities is None:
        return found
    people = entities.filter(label="PER").select("start", "end", likelihood=pl.lit(Likelihood.LIKELY.value, pl.Int64))
    # The model only adds, since it takes some people for places or firms. The lists complete half a name.
    steps = overlaps(found, people).cast(pl.Int64)
    return pl.concat([people, found.with_columns(likelihood=(pl.col("likelihood") + steps).clip(1, 5))])


def _part_of_names(name: str, cut: str) -> Detector:
    """Return a detector of first or of last names. A name of one word counts as both."""

    def search(corpus: Corpus) -> pl.DataFrame:
        found = find_names(corpus)
        dropped = corpus.quotes(found).str.extract(cut, 0).str.len_chars().fill_null(0)
        return found.with_columns(pl.col("start") + dropped if cut.startswith("^") else pl.col("end") - dropped)

    return Detector(InfoType.PERSON_NAME, technique=name.lower(), search=search, by_default=False, text_name=name)


DETECTORS = [
    Detector(
        InfoType.PERSON_NAME,
        r"(?:first|given|middle|fore|last|family|sur|maiden|full|legal|display|preferred) ?names?|[fl] ?name"
        r"|^(?:first|last|middle|maiden)$|vorname|nachname|prenom|apellidos?|cognome|card ?holder"
        r"|real ?name|prénom|voornaam|achternaam"
        r"|sobrenome|familienname|nom de famille|nome completo|nombre completo|nazwisko|imię|фамилия|имя|фио"
        r"|^(?:姓|名|氏名|姓名|名前|苗字|名字|이름|성명)$"
        r"|(?:customer|client|contact|person|patient|employee|owner|holder|member|recipient|sender|spouse|guardian"
        r"|manager|student|guest|beneficiary|author|doctor|agent|billing|shipping) ?name|emergency contact|next of kin",
        "full_name",
        search=find_names,
        kinds=TEXT_ONLY,
    ),
    _part_of_names("FIRST_NAME", r"\s+\S+$"),
    _part_of_names("LAST_NAME", r"^\S+\s+"),
]
