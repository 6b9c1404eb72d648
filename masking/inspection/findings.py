"""Applies a template to texts. A finding is a span with an `info_type` and a `likelihood`."""

import numpy as np
import polars as pl

from masking.detector import Likelihood, shared_hint_for
from masking.detectors import IN_TEXT
from masking.inspection.corpus import Corpus, overlaps, spans
from masking.inspection.phrases import listed_in
from masking.inspection.template import CustomType, Exclusion, HotWord, Template
from masking.patterns import marked_with_timeout

LONGEST_MATCH = 2000
"""A user's own pattern is sure to be matched whole only up to this many characters."""
_LIKELIHOODS = 16
"""Every likelihood is below this, also those of known values and of a row's own."""
_SCHEMA = pl.Schema({"start": pl.Int64, "end": pl.Int64, "likelihood": pl.Int64, "info_type": pl.String})


def find(corpus: Corpus, template: Template, column: str = "") -> pl.DataFrame:
    """Return what the template finds in the texts. Findings may overlap."""
    helpers = [name for rule in template.exclusions for name in rule.inside if name in IN_TEXT]
    detectors = {name: IN_TEXT[name] for name in sorted({*template.built_in, *helpers})}
    hint = shared_hint_for(detectors.values())
    by_name = {name: detector.find(corpus, hint) for name, detector in detectors.items()}
    frames = [
        *(frame.with_columns(info_type=pl.lit(name)) for name, frame in by_name.items() if len(frame)),
        *(_custom(corpus, custom) for custom in template.custom),
    ]
    found = pl.concat([_SCHEMA.to_frame(), *frames])
    if found.is_empty():
        return found
    for hot in template.hot_words:
        adjusted = Likelihood[hot.likelihood].value if hot.likelihood else pl.col("likelihood") + (hot.shift or 0)
        is_hot = hot.concerns() & _is_near(corpus, found, hot.pattern, hot, column)
        found = found.with_columns(likelihood=pl.when(is_hot).then(adjusted).otherwise("likelihood").clip(1, 5))
    floors = {name: Likelihood[low].value for name, low in template.min_likelihoods.items()}
    floor = pl.col("info_type").replace_strict(floors, default=Likelihood[template.min_likelihood].value)
    everything = found.filter(pl.col("likelihood") >= floor.cast(pl.Int64))
    found = everything
    for exclusion in template.exclusions:
        found = found.filter(~(exclusion.concerns() & _is_excluded(corpus, found, exclusion, everything, column)))
    return found.filter(pl.col("info_type").is_in(template.reported))


def merged(found: pl.DataFrame) -> pl.DataFrame:
    """Sort the findings, and merge those that overlap. A merged one takes its fields from the longest and likeliest."""
    if found.is_empty():
        return found
    order = np.argsort(found["start"].to_numpy(), kind="stable")
    starts, ends, likelihoods = (found[name].to_numpy()[order] for name in ("start", "end", "likelihood"))
    reach = np.maximum.accumulate(ends)
    is_first = np.append(True, starts[1:] >= reach[:-1])
    firsts = np.flatnonzero(is_first)
    groups = np.cumsum(is_first) - 1
    merits = (ends - starts) * _LIKELIHOODS + likelihoods
    best = np.flatnonzero(merits == np.maximum.reduceat(merits, firsts)[groups])
    chosen = pl.DataFrame(
        {"group": groups[best], "info_type": found["info_type"].gather(order[best]), "at": order[best]}
    )
    if len(best) > len(firsts):
        chosen = chosen.sort("group", "info_type", maintain_order=True).filter(pl.col("group").is_first_distinct())
    return found[chosen["at"]].with_columns(start=starts[firsts], end=np.maximum.reduceat(ends, firsts))


def _users_matches(corpus: Corpus, pattern: str) -> pl.DataFrame:
    return corpus.matches_in_windows(pattern, marked_with_timeout, size=6 * LONGEST_MATCH, overlap=LONGEST_MATCH)


def _custom(corpus: Corpus, custom: CustomType) -> pl.DataFrame:
    found = _users_matches(corpus, custom.pattern) if custom.pattern else listed_in(corpus, custom.words)
    if custom.pattern and custom.groups:
        found = pl.concat(_group_of(corpus, found, custom.pattern, group) for group in custom.groups)
    return found.with_columns(
        likelihood=pl.lit(Likelihood[custom.likelihood].value, pl.Int64), info_type=pl.lit(custom.name)
    )


def _group_of(corpus: Corpus, found: pl.DataFrame, pattern: str, group: int) -> pl.DataFrame:
    """Return the span of a pattern's group in each match.

    Polars gives a group's text but not its place, so the span runs from that text's first occurrence to its last.
    """
    quotes = corpus.quotes(found)
    wanted = quotes.str.extract(pattern, group).zip_with(quotes.str.contains(pattern), quotes)
    pieces = quotes.str.split(pl.lit(wanted))
    lead = pieces.list.first().str.len_chars()
    tail = pieces.list.last().str.len_chars()
    return spans(found["start"] + lead, found["end"] - tail).filter(wanted.str.len_bytes() > 0)


def _is_near(corpus: Corpus, found: pl.DataFrame, pattern: str, window: HotWord | Exclusion, column: str) -> pl.Series:
    is_near = corpus.before(found, window.before).str.contains(pattern)
    is_near |= corpus.after(found, window.after).str.contains(pattern)
    # As in Cloud DLP, a window of one character stands for the column's name.
    return is_near | (window.before == 1 and pl.Series([column]).str.contains(pattern).item())


def _is_excluded(
    corpus: Corpus, found: pl.DataFrame, rule: Exclusion, everything: pl.DataFrame, column: str
) -> pl.Series:
    if rule.near:
        holds = _is_near(corpus, found, rule.near, rule, column)
    elif rule.inside:
        others = everything.filter(pl.col("info_type").is_in(rule.inside))
        holds = overlaps(found, others, wholly=rule.match == "full") & ~found["info_type"].is_in(rule.inside)
    else:
        quotes = Corpus(corpus.quotes(found))
        parts = _users_matches(quotes, rule.pattern) if rule.pattern else listed_in(quotes, rule.words)
        wanted = spans(quotes.starts, quotes.ends)
        if rule.match == "full":
            needed = quotes.words if rule.words else quotes.matches("(?s).")
            holds = overlaps(wanted, parts) & ~overlaps(wanted, needed.filter(~overlaps(needed, parts, wholly=True)))
        else:
            holds = overlaps(wanted, parts)
    return ~holds if rule.match == "inverse" else holds
