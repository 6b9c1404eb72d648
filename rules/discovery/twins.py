"""Finds the fields that repeat what the draft masks elsewhere, so that they agree with it and leak nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from masking.columns import ColumnKind
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus
from masking.known.index import KnownValues
from masking.known.origin import Rarity
from masking.known.search import find_known
from masking.step import step_from_json
from rules.discovery.decision import Decision, Review, redaction, widest
from rules.discovery.evidence import distinct_of
from rules.discovery.explaining import is_named_as_id
from rules.discovery.fields import Field, Study
from rules.discovery.judging import MIXED_NAMES, Verdict, is_named_as_person, words_of

_SEARCHED = (ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.UUID)
_COMPARED = (InfoType.DATE_OF_BIRTH, InfoType.POSTAL_CODE, InfoType.LOCATION, InfoType.PERSON_NAME)
_OF_SOMEONE = re.compile(r"\b(?:user|login|author|actor|owner|creator|sender|by|account)\b")
_FEWEST_COMPARED = 5


def keep_shared_ids(fields: Sequence[Field]) -> None:
    """Keep random-looking values that a column of ids also has.

    They are no secrets: rows and documents join on them.
    """
    is_random = [one for one in fields if one.evidence.kinds["random"]]
    named = [one.values.alias("") for one in is_random if is_named_as_id(one.name) and one.decision.rule == "keep"]
    if not named:
        return
    ids = pl.concat(named).unique().implode()
    for field in is_random:
        is_guess = field.decision.review == Review.UNEXPLAINED or (
            field.decision.verdict and field.decision.verdict.is_guess
        )
        if is_guess and field.values.unique().is_in(ids).sum() >= 0.5 * field.evidence.kinds["random"]:
            field.decision = Decision("keep", "It holds opaque ids that other rows have too.")


def match_by_value(fields: Sequence[Field]) -> None:
    """Give a field that repeats masked birth dates, postcodes, places or names their rule.

    Such values are too common to be known values, so the samples are compared directly.
    """
    masked: dict[str, list[Field]] = defaultdict(list)
    for field in fields:
        verdict = field.decision.verdict
        if verdict and verdict.info_type in _COMPARED and field.decision.is_whole_mask:
            masked[str(field.decision.rule)].append(field)
    pools = [(pl.concat([one.values.alias("") for one in same]).unique(), same[0]) for same in masked.values()]
    for field in fields:
        is_open = not field.decision.verdict and field.kind in (ColumnKind.TEXT, ColumnKind.DATE) and not field.are_keys
        if not is_open or field.evidence.values < _FEWEST_COMPARED or field.evidence.mostly("flag"):
            continue
        values = distinct_of(field.values)
        for pool, original in pools:
            verdict = original.decision.verdict
            if verdict and values.is_in(pool.implode()).sum() >= 0.8 * len(values):
                reason = f"It repeats {verdict.info_type.label} that are masked elsewhere."
                field.decision = replace(original.decision, reason=reason, verdict=replace(verdict, reason=reason))
                break


def match_known(studies: Sequence[Study], known: KnownValues) -> bool:
    """Decide on the fields that hold known values.

    Return whether any was given another column's rule, in which case its other values must become known too.
    """
    pairs = [(study, field) for study in studies for field in study.fields if _is_open(field)]
    values = [distinct_of(field.values) for _, field in pairs]
    if not any(map(len, values)):
        return False
    owners = np.repeat(np.arange(len(pairs)), [len(some) for some in values])
    corpus = Corpus(pl.concat(values, rechunk=True))
    found = find_known(corpus, known).found
    rows = corpus.rows_of(found["start"])
    letters = pl.col("quote").str.count_matches(r"[\pL\pN]")
    is_whole = letters == corpus.texts.gather(rows).str.count_matches(r"[\pL\pN]")
    found = found.with_columns(field=owners[rows], row=rows, is_whole=is_whole)
    has_new = False
    for (number,), matches in found.partition_by("field", as_dict=True).items():
        field = pairs[number][1]
        twin = _as_twin(field, matches.filter("is_whole"), len(values[number]), known)
        has_new |= twin is not None and twin.rule != field.decision.rule
        field.decision = twin or _as_holder(field, matches, len(values[number]))
    return has_new


def _is_open(field: Field) -> bool:
    """Return whether known values may still change a field's decision.

    A name that says what the field holds settles it. Word lists do not, since a wiki's logins look like names.
    """
    verdict = field.decision.verdict
    is_guessed_name = verdict and verdict.info_type == InfoType.PERSON_NAME and not is_named_as_person(field.name)
    is_settled = verdict and field.decision.is_whole_mask and not is_guessed_name and not verdict.is_guess
    return field.kind in _SEARCHED and not is_settled


def _as_twin(field: Field, whole: pl.DataFrame, count: int, known: KnownValues) -> Decision | None:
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
    if field.decision.verdict and field.decision.verdict.info_type == origin.info_type and field.decision.is_whole_mask:
        return field.decision
    reason = f"{matched:,} of {count:,} distinct sampled values are {origin.info_type.label} of {origin.column}."
    step = step_from_json(origin.step_json)
    verdict = Verdict(origin.info_type, 0.9, reason, step.technique)
    return Decision(step.as_written(), reason, Review.MASKED, verdict)


def _as_holder(field: Field, matches: pl.DataFrame, count: int) -> Decision:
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
    earlier = decision.verdict.inside if decision.verdict else ()
    inside = tuple(dict.fromkeys([*earlier, *(InfoType(kind) for kind, _ in sorted(counts.most_common()))]))
    said = ", ".join(f"{InfoType(kind).label} in {number:,}" for kind, number in sorted(counts.items()))
    reason = decision.reason if earlier else f"Of {count:,} distinct sampled values, it has masked {said}."
    # Where people are named in sentences, others may be named beside them.
    scope = widest(decision.scope, "prose" if field.evidence.words >= 2 else "known")
    return Decision(redaction(scope), reason, Review.PARTLY, Verdict(inside[0], 0.85, reason, "redact", inside))


def drop_personal_keys(studies: Sequence[Study], known: KnownValues) -> None:
    """Forget the keys that are someone's known value, since those may not be written into a rule."""
    keys = {key for study in studies for group in study.groups for key in group.selected}
    keys |= {field.key for study in studies for field in study.fields if field.key}
    corpus = Corpus(pl.Series(sorted(keys), dtype=pl.String))
    personal = set(corpus.texts.gather(corpus.rows_of(find_known(corpus, known).found["start"])))
    for study in studies if personal else ():
        study.groups = [group for group in study.groups if not personal.intersection(group.selected)]
        for field in study.fields:
            if field.key in personal:
                field.key = ""
