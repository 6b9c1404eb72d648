"""Finds the fields that repeat what the draft masks elsewhere, so that they agree with it and leak nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.columns import ColumnKind
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus
from masking.known.index import KnownValues
from masking.known.origin import Rarity
from masking.known.search import find_known
from masking.step import step_from_json
from rules.applying.pooling import bytes_of, in_pools, pooled
from rules.applying.threads import in_threads
from rules.discovery.classifying import MIXED_NAMES, Classification, is_named_as_person, words_of
from rules.discovery.decision import Review, RuleDecision, redaction, widest
from rules.discovery.explaining import is_named_as_id
from rules.discovery.fields import ColumnAnalysis, SampledField

_SEARCHED = (ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.UUID)
_COMPARED = (InfoType.DATE_OF_BIRTH, InfoType.POSTAL_CODE, InfoType.LOCATION, InfoType.PERSON_NAME)
_OF_SOMEONE = re.compile(r"\b(?:user|login|author|actor|owner|creator|sender|by|account)\b")
_FEWEST_COMPARED = 5
_POOL_BYTES = 6 * 2**20


def keep_shared_ids(fields: Sequence[SampledField]) -> None:
    """Keep random-looking values that a column of ids also has.

    They are no secrets: rows and documents join on them.
    """
    is_random = [one for one in fields if one.evidence.kinds["random"]]
    named = [one.values for one in is_random if is_named_as_id(one.name) and one.decision.rule == "keep"]
    if not named:
        return
    guesses = [
        field
        for field in is_random
        if field.decision.review == Review.UNEXPLAINED
        or (field.decision.classification and field.decision.classification.is_guess)
    ]
    for field, shared in zip(guesses, _counts_among([one.distinct for one in guesses], named), strict=True):
        if shared >= 0.5 * field.evidence.kinds["random"]:
            field.decision = RuleDecision("keep", "It holds opaque ids that other rows have too.")


def _counts_among(columns: Sequence[pl.Series], others: Sequence[pl.Series]) -> Array:
    """Count the values of each column that one of the others has too."""
    values, owners = pooled(columns)
    is_shared = values.is_in(pooled(others)[0].unique().implode())
    return np.bincount(owners[is_shared.to_numpy()], minlength=len(columns))


def match_by_value(fields: Sequence[SampledField]) -> None:
    """Give a field that repeats masked birth dates, postcodes, places or names their rule.

    Such values are too common to be known values, so the samples are compared directly.
    """
    masked: dict[str, list[SampledField]] = defaultdict(list)
    for field in fields:
        classification = field.decision.classification
        if classification and classification.info_type in _COMPARED and field.decision.is_whole_mask:
            masked[str(field.decision.rule)].append(field)
    for same in masked.values():
        original = same[0].decision
        classification = original.classification
        candidates = [field for field in fields if _may_repeat(field)]
        counts = _counts_among([field.judged for field in candidates], [field.values for field in same])
        for field, count in zip(candidates, counts, strict=True):
            if classification and count >= 0.8 * len(field.judged):
                reason = f"It repeats {classification.info_type.label} that are masked elsewhere."
                field.decision = replace(original, reason=reason, classification=replace(classification, reason=reason))


def _may_repeat(field: SampledField) -> bool:
    is_open = (
        not field.decision.classification and field.kind in (ColumnKind.TEXT, ColumnKind.DATE) and not field.are_keys
    )
    return is_open and field.evidence.values >= _FEWEST_COMPARED and not field.evidence.mostly("flag")


def match_known(fields: Sequence[SampledField], known: KnownValues, tick: Callable[[], None]) -> bool:
    """Decide on the fields that hold known values.

    Return whether any was given another column's rule, in which case its other values must become known too.
    """
    undecided = [field for field in fields if _is_undecided(field)]
    pools = in_pools(undecided, lambda field: bytes_of(field.judged), _POOL_BYTES)
    return any(list(in_threads(partial(_match_pool, known=known), pools, tick)))


def _match_pool(fields: Sequence[SampledField], known: KnownValues) -> bool:
    values, owners = pooled([field.judged for field in fields])
    distinct = pl.DataFrame({"value": values, "field": owners}).group_by("value", maintain_order=True).agg("field")
    if distinct.is_empty():
        return False
    corpus = Corpus(distinct["value"])
    found = find_known(corpus, known).found
    rows = corpus.rows_of(found["start"])
    letters = pl.col("quote").str.count_matches(r"[\pL\pN]")
    is_whole = letters == corpus.texts.gather(rows).str.count_matches(r"[\pL\pN]")
    found = found.with_columns(field=distinct["field"].gather(rows), row=rows, is_whole=is_whole).explode("field")
    has_new = False
    for (number,), matches in found.partition_by("field", as_dict=True).items():
        field = fields[number]
        repeat = _as_repeat(field, matches.filter("is_whole"), len(field.judged), known)
        has_new |= repeat is not None and repeat.rule != field.decision.rule
        field.decision = repeat or _as_containing_known(field, matches, len(field.judged))
    return has_new


def _is_undecided(field: SampledField) -> bool:
    """Return whether known values may still change a field's decision.

    A name that says what the field holds settles it. Word lists do not, since a wiki's logins look like names.
    """
    classification = field.decision.classification
    is_guessed_name = (
        classification and classification.info_type == InfoType.PERSON_NAME and not is_named_as_person(field.name)
    )
    is_settled = classification and field.decision.is_whole_mask and not is_guessed_name and not classification.is_guess
    return field.kind in _SEARCHED and not is_settled


def _as_repeat(field: SampledField, whole: pl.DataFrame, count: int, known: KnownValues) -> RuleDecision | None:
    if whole.is_empty() or field.are_keys:
        return None
    kinds = whole.group_by("info_type").agg(pl.col("row").n_unique(), pl.col("origin").mode().min())
    kind, matched, number = kinds.sort("row", "info_type", descending=True).row(0)
    origin = known.origins[number]
    words = words_of(field.name)
    needed = 0.5 if kind == InfoType.USER_NAME and _OF_SOMEONE.search(words) else 0.9
    is_common = (whole["rarity"] == Rarity.COMMON_LOGIN).all()
    if matched < needed * count or MIXED_NAMES.search(words) or (is_common and count < _FEWEST_COMPARED):
        return None
    if (
        field.decision.classification
        and field.decision.classification.info_type == origin.info_type
        and field.decision.is_whole_mask
    ):
        return field.decision
    reason = f"{matched:,} of {count:,} distinct sampled values are {origin.info_type.label} of {origin.column}."
    step = step_from_json(origin.step_json)
    classification = Classification(origin.info_type, 0.9, reason, step.technique)
    return RuleDecision(step.as_written(), reason, Review.MASKED, classification)


def _as_containing_known(field: SampledField, matches: pl.DataFrame, count: int) -> RuleDecision:
    """Return the decision for a field that has known values inside some of its own."""
    decision = field.decision
    if field.kind != ColumnKind.TEXT and field.key is None:
        return decision  # the rehearsal tells a leak from numbers that meet by chance
    if (matches["rarity"] == Rarity.COMMON_LOGIN).all() and matches["hash"].n_unique() < _FEWEST_COMPARED:
        return decision
    is_unexplained = decision.review == Review.UNEXPLAINED and decision.technique == "scramble"
    if decision.is_whole_mask and not (is_unexplained and matches["row"].n_unique() >= 0.5 * count):
        return decision
    counts = Counter(dict(matches.group_by("info_type").agg(pl.col("row").n_unique()).rows()))
    earlier = decision.classification.inside if decision.classification else ()
    inside = tuple(dict.fromkeys([*earlier, *(InfoType(kind) for kind, _ in sorted(counts.most_common()))]))
    said = ", ".join(f"{InfoType(kind).label} in {number:,}" for kind, number in sorted(counts.items()))
    reason = decision.reason if earlier else f"Of {count:,} distinct sampled values, it has masked {said}."
    # Where people are named in sentences, others may be named beside them.
    scope = widest(decision.scope, "prose" if field.evidence.words >= 2 else "known")
    return RuleDecision(
        redaction(scope), reason, Review.PARTLY, Classification(inside[0], 0.85, reason, "redact", inside)
    )


def drop_personal_keys(analyses: Sequence[ColumnAnalysis], known: KnownValues) -> None:
    """Forget the keys that are someone's known value, since those may not be written into a rule."""
    keys = {key for analysis in analyses for group in analysis.groups for key in group.selected}
    keys |= {field.key for analysis in analyses for field in analysis.fields if field.key}
    corpus = Corpus(pl.Series(sorted(keys), dtype=pl.String))
    personal = set(corpus.texts.gather(corpus.rows_of(find_known(corpus, known).found["start"])))
    for analysis in analyses if personal else ():
        analysis.groups = [group for group in analysis.groups if not personal.intersection(group.selected)]
        for field in analysis.fields:
            if field.key in personal:
                field.key = ""
