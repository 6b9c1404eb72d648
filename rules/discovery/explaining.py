"""Explains the values in which no detector found anything. What cannot be explained is masked."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from connections.names import Place
from masking.columns import NUMBERS, ColumnKind
from masking.info_types import InfoType
from rules.discovery.classifying import ID_NAMES, PROSE_WORDS, Classification, named_by, words_of
from rules.discovery.decision import Review, RuleDecision, redaction
from rules.discovery.field_rules import with_usual_options
from rules.discovery.fields import OTHER_KEYS, ColumnAnalysis, SampledField

_SECRET = re.compile(r"(?:.* )?(?:\w*key|cookie|\w*hash|digest|nonce|seed|sid|signature|sig|verifier|challenge|ticket)")
_STRUCTURE = re.compile(
    r"(?:.* )?(?:\w*types?|kind|status|state|class|model|action|event|format|mode|level|role|category|scheme|method"
    r"|provider|backend|engine|locale|lang|language|currency|country|zone|timezone|unit|uom|version|path|slug|template"
    r"|theme|colou?r|icon|mime|encoding|charset|visibility|priority|stage|module|app|namespace|sku|upc|ean|isbn|gtin"
    r"|flags?|permissions?|scopes?|extension|operator|direction|source|origin|domain|host|hostname|protocol)"
    r"(?: (?:name|code|id))?"
)
_CATALOGUE = re.compile(
    r"(?:.* )?(?:\w*names?|title|label|caption|heading|code|key|symbol|tag|identifier|abbreviation"
    r"|abbr|url|uri|link|field|table|column"
    r"|bezeichnung|titel|libelle|nombre|nome|naam)s?(?: \d+)?"
)
_PROSE = re.compile(
    r"(?:.* )?(?:description|desc|body|text|content|summary|excerpt|subject|reason|details?|intro|html|markdown|info"
    r"|instructions|log|error|output|result|data|value|payload|params|json|extra|metadata|meta|options|settings)s?"
)
_WRITTEN = re.compile(r"(?:.* )?(?:body|text|content|details?|reason|subject|log|error|answer|question|story)s?")
_AMOUNT_OR_TIME = re.compile(
    r"\b(?:amount|total|price|cost|balance|count|size|bytes|length|quantity|qty|sum|rate|order|ordering|position|depth"
    r"|time\w*|ts|at|on|date|created|updated|modified|expir\w+|until|since|seen|touched|last|ms|version|sequence)\b"
)
_AUDIT_COLUMN = re.compile(r"(?:create|write|update|modif|change|edit|delete)\w* (?:by|uid|user)(?: id)?")
_DOER = re.compile(r"\w+ed by|author|owner|assignee|committer|creator|editor|approver|operator id|user")
_NAME = re.compile(r"name|nom|nome|nombre|naam")
_THINGS = re.compile(
    r"\b(?:product|item|article|categor|brand|model|lang|locale|currenc|cit[yi]|town|state|province|genre|tag|term|artist"
    r"|album|track|film|book|playlist|unit|colou?r|type|status|role|group|project|site|store|warehouse|plan)"
)
_GAZETTEER = re.compile(
    r"\b(?:countr(?:y|ies)|postal codes?|zip ?codes?|postcodes?|regions?|subdivisions?|geonames?)\b"
)
_PLACES = (InfoType.LOCATION, InfoType.POSTAL_CODE)
_FEW = 25


@dataclass(frozen=True)
class TableTraits:
    """This says what a field's table implies about the field."""

    is_of_people: bool
    """The table's rows are people, or their addresses or attributes."""
    is_catalogue: bool
    """The table's rows are named things. It names nobody, and refers to people only in columns such as created_by."""
    is_of_things: bool
    """The table's own name says that its rows are not people."""
    is_whole: bool
    """The sample has every row."""
    is_key: bool
    """The field is a primary key, or names the values of a table of keys and values."""
    refers: bool
    """The field holds another table's keys, and so takes their rule."""


def _kept(why: str, review: Review = Review.PLAIN) -> RuleDecision:
    return RuleDecision("keep", why, review)


def _unexplained(rule: str, why: str) -> RuleDecision:
    return RuleDecision(rule, f"Nothing explains it: {why}", Review.UNEXPLAINED)


def _secret(why: str) -> RuleDecision:
    return RuleDecision(
        "token", why, Review.MASKED, Classification(InfoType.AUTH_TOKEN, 0.6, why, "token", is_guess=True)
    )


def is_named_as_id(name: str) -> bool:
    return bool(ID_NAMES.fullmatch(words_of(name)))


def is_audit_column(column: str) -> bool:
    return bool(_AUDIT_COLUMN.fullmatch(words_of(column)))


def is_gazetteer(table: str) -> bool:
    return bool(_GAZETTEER.search(words_of(table)))


def explain_table(
    analyses: Sequence[ColumnAnalysis],
    *,
    is_of_people: bool,
    referring: Collection[Place],
    to_people: Collection[Place],
) -> None:
    """Decide on each of a table's fields that has no finding, or whose finding the table contradicts."""
    authors = [s for s in analyses if s.place in to_people and not is_audit_column(s.column.name)]
    classifications = [
        field.decision.classification
        for analysis in analyses
        for field in analysis.fields
        if field.decision.classification
    ]
    is_of_places = any(is_gazetteer(analysis.table.name) for analysis in analyses[:1])
    personal = [
        one for one in classifications if not one.is_only_names and not (is_of_places and one.info_type in _PLACES)
    ]
    personal = [one for one in personal if one.info_type != InfoType.FREE_TEXT]
    has_names = any(_CATALOGUE.fullmatch(words_of(analysis.column.name)) for analysis in analyses)
    keys = {key for analysis in analyses for key in analysis.keys}
    for analysis in analyses:
        is_whole_cell = analysis.whole is not None
        traits = TableTraits(
            is_of_people=is_of_people or bool(analysis.keys and authors),
            is_catalogue=has_names and not (is_of_people or authors or personal),
            is_of_things=is_of_places or bool(_THINGS.search(words_of(analysis.table.name))),
            is_whole=analysis.sample.is_whole,
            is_key=is_whole_cell and (analysis.table.primary_key == (analysis.column.name,) or analysis.column in keys),
            refers=is_whole_cell and analysis.place in referring,
        )
        for field in analysis.fields:
            classification = field.decision.classification
            is_contradicted = (
                classification
                and (classification.is_only_names or classification.info_type in _PLACES)
                and len(field.values)
            )
            if not classification or (is_contradicted and _describes_things(field, traits)):
                field.decision = _explain(field, traits)


def _explain(field: SampledField, traits: TableTraits) -> RuleDecision:
    words = words_of(field.name)
    if field.are_keys:
        return _kept("They are the keys of documents.")
    if traits.refers:
        return _kept("It is a reference.")
    if field.kind != ColumnKind.TEXT:
        return _by_type(field, words, traits)
    if not field.evidence.values:
        return _by_name_alone(words, traits)
    return _by_form(field, words, traits) or _as_text(field, words, traits)


def _by_type(field: SampledField, words: str, traits: TableTraits) -> RuleDecision:
    if field.kind == ColumnKind.UUID and _SECRET.fullmatch(words) and words.count(" ") == 0 and not traits.is_key:
        return _secret("It is a random value under a name that a secret may have.")
    if field.kind == ColumnKind.UUID or traits.is_key:
        return _kept("It is a key.")
    if field.kind in NUMBERS:
        return _as_numbers(field, words, traits)
    if field.kind == ColumnKind.DATE:
        return _kept("It is a time of record.")
    if field.kind == ColumnKind.IP_ADDRESS:
        return RuleDecision(
            "ip", "Its type is for IP addresses.", Review.MASKED, Classification(InfoType.IP_ADDRESS, 0.9, "", "ip")
        )
    if field.kind == ColumnKind.OTHER and traits.is_of_people and field.evidence.mostly("point"):
        return _unexplained("nullify", "it may be where a person is.")
    return _kept("It is a flag." if field.kind == ColumnKind.BOOLEAN else "It is a category or a measure.")


def _as_numbers(field: SampledField, words: str, traits: TableTraits) -> RuleDecision:
    evidence = field.evidence
    is_explained = _AMOUNT_OR_TIME.search(words) or is_named_as_id(field.name) or _STRUCTURE.fullmatch(words)
    is_each_ones_own = evidence.mostly("long_number") and not evidence.mostly("timestamp") and not _is_few(field)
    if traits.is_of_people and is_each_ones_own and not is_explained:
        return _unexplained("key", "each person has a long number of their own.")
    return _kept("It is an amount, a count or a number of record.")


def _by_name_alone(words: str, traits: TableTraits) -> RuleDecision:
    if traits.is_key or ID_NAMES.fullmatch(words):
        return _kept("It has no values yet, and is named like a key.")
    if _STRUCTURE.fullmatch(words) or _AMOUNT_OR_TIME.search(words):
        return _kept("It has no values yet, and is named like a category or a measure.")
    if _SECRET.fullmatch(words):
        return RuleDecision("token", "It has no values yet, and may come to hold a secret.", Review.MASKED)
    if _PROSE.fullmatch(words):
        return RuleDecision(redaction("prose"), "It has no values yet, and is named like free text.", Review.MASKED)
    if _CATALOGUE.fullmatch(words):
        if not traits.is_catalogue:
            return RuleDecision(redaction("prose"), "It has no values yet, and people may fill it in.", Review.MASKED)
        return _kept("It has no values yet, and is named like a catalogue's text.")
    return RuleDecision("scramble", "It has no values yet, and its name does not say what it will hold.", Review.MASKED)


def _by_form(field: SampledField, words: str, traits: TableTraits) -> RuleDecision | None:
    evidence = field.evidence
    if evidence.mostly("flag") or evidence.mostly("time"):
        return _kept("It is a time of record." if evidence.mostly("time") else "It is a flag or a small number.")
    if evidence.mostly("number"):
        return _kept("It is a key.") if traits.is_key else _as_numbers(field, words, traits)
    is_secret_name = bool(_SECRET.fullmatch(words))
    if evidence.mostly("uuid"):
        return _secret("It is a random value named key.") if words == "key" else _kept("It is a key.")
    if is_named_as_id(field.name) and evidence.share(evidence.kinds["mixed"]) >= 0.3:
        return _kept("It is an opaque id.")
    is_random = evidence.share(evidence.kinds["random"]) >= 0.5 and not _STRUCTURE.fullmatch(words)
    is_short_secret = is_secret_name and evidence.share(evidence.kinds["mixed"]) >= 0.3 and not evidence.mostly("wordy")
    if is_random or is_short_secret:
        return _secret(f"{evidence.kinds['mixed']:,} of {evidence.values:,} distinct sampled values look random.")
    if evidence.kinds["random"] and not _STRUCTURE.fullmatch(words) and evidence.longest <= 10_000:
        rule = {"technique": "regex", "pattern": "^[A-Za-z0-9+/=_-]{20,}$", "then": "token"}
        if field.values.str.contains(rule["pattern"]).any() and evidence.share(evidence.kinds["random"]) >= 0.02:
            why = "Some of its values look random, and may be secrets."
            return RuleDecision(rule | {"otherwise": redaction("patterns")}, why, Review.UNEXPLAINED)
    return None


def _is_few(field: SampledField) -> bool:
    distinct = field.values.n_unique()
    return distinct <= max(_FEW, len(field.values) / 10) and len(field.values) >= 3 * distinct


def _as_text(field: SampledField, words: str, traits: TableTraits) -> RuleDecision:
    evidence = field.evidence
    is_prose = evidence.words >= PROSE_WORDS or (evidence.words >= 2 and bool(_PROSE.fullmatch(words)))
    if is_prose and not _describes_things(field, traits):
        return RuleDecision(redaction("prose"), "It is prose, in which anyone may be named.", Review.PARTLY)
    if is_prose:
        return _catalogue(traits, "It is a catalogue's text.", "patterns")
    if name := _as_someones_name(field, words, traits):
        return name
    if _is_few(field):
        return _kept("It has few distinct values.")
    if _STRUCTURE.fullmatch(words) or evidence.mostly("typed_id") or traits.is_key or is_named_as_id(field.name):
        return _catalogue(traits, "It is structure that the application computes with.", "known", Review.PLAIN)
    wordy = evidence.share(evidence.kinds["wordy"])
    if evidence.mostly("internal"):
        return _catalogue(traits, "It is an address inside the application.", "known", Review.PLAIN)
    is_listed = field.key == OTHER_KEYS  # as in a list, whose items may be anything
    if traits.is_of_people and wordy < 0.7 and evidence.values > 3 and not is_listed:
        return _unexplained("scramble", "it differs from person to person.")
    is_named = _CATALOGUE.fullmatch(words) or wordy >= (0.3 if traits.is_catalogue else 0.7)
    if is_named or evidence.share(evidence.kinds["code"] + evidence.kinds["link"]) >= 0.7:
        scope = "known" if traits.is_catalogue else "patterns"
        return _catalogue(traits, "It is a name or a code from a catalogue.", scope)
    if evidence.values <= 3 and evidence.longest < 200:
        return _catalogue(traits, "It is a setting.", "known")
    if traits.is_catalogue and (field.key is not None or _PROSE.fullmatch(words)):
        return _catalogue(traits, "It is a catalogue's text.", "patterns")
    if _PROSE.fullmatch(words) or evidence.words >= 3 or is_listed:
        return RuleDecision(redaction("prose"), "It is text that may name people.", Review.PARTLY)
    return _unexplained("scramble", "its values are no known words.")


def _as_someones_name(field: SampledField, words: str, traits: TableTraits) -> RuleDecision | None:
    """Return a decision for values that look like names or logins although no word list has them.

    No list has every name, and the logins of a few members of staff look like a few categories.
    """
    evidence = field.evidence
    if evidence.share(evidence.kinds["wordy"]) >= 0.3 or field.key is not None:
        return None
    if (_AUDIT_COLUMN.fullmatch(words) or _DOER.fullmatch(words)) and not evidence.kinds["spaced"]:
        why = "It says who did something, and its values are no known words."
        classification = Classification(InfoType.USER_NAME, 0.5, why, "username")
        return RuleDecision(with_usual_options("username"), why, Review.UNEXPLAINED, classification)
    is_named = _NAME.fullmatch(words) or _AUDIT_COLUMN.fullmatch(words) or _DOER.fullmatch(words)
    if is_named and evidence.share(evidence.kinds["titled"]) >= 0.8 and evidence.values > 3 and not traits.is_of_things:
        return _unexplained("full_name", "its values are written like names, and are no known words.")
    return None


def _describes_things(field: SampledField, traits: TableTraits) -> bool:
    """Return whether the text names or describes things, so that a name in it is a song's or an author's."""
    words = words_of(field.name)
    is_free_text = any(detector.info_type == InfoType.FREE_TEXT for detector in named_by(field.name))
    is_written = field.evidence.words >= PROSE_WORDS and _WRITTEN.fullmatch(words)
    return traits.is_catalogue and not is_free_text and not is_written


def _catalogue(traits: TableTraits, why: str, scope: str, review: Review = Review.KEPT_TEXT) -> RuleDecision:
    """Keep a catalogue's text if the sample has every row, and otherwise redact it.

    Rows that the sample lacks may hold someone's values, which would stop the run.
    """
    if traits.is_whole:
        return _kept(why, review)
    return RuleDecision(redaction(scope), f"{why} Rows beyond the sample may hold masked values.", review)
