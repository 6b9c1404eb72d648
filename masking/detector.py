"""What a detector declares. Redaction, discovery, the forms and the manual all read this."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import polars as pl

from masking.columns import ColumnKind
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, spans

EDGE = r"(?-u:\b)"
"""Unicode's own word boundary would leave the fast engine at the first accent."""
GAP = r"[ \x{a0}\x{202f}\x{2010}-\x{2015}.-]"
"""What people put between groups of digits."""
THEN_NUMBER = r"""(?i:[ _-]?(?:number|num|nr|no|id|code)\.?)?(?: is| was)?[\s:=#"'(-]{1,5}"""
"""Between a word such as "passport" and its value."""
CODES = frozenset({ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL})
_BEFORE, _AFTER = 40, 12


class Likelihood(IntEnum):
    VERY_UNLIKELY = 1
    UNLIKELY = 2
    POSSIBLE = 3
    LIKELY = 4
    VERY_LIKELY = 5


@dataclass(frozen=True)
class Pattern:
    regex: str
    likelihood: Likelihood = Likelihood.LIKELY
    valid: Callable[[pl.Series], pl.Series] | None = None
    lead: str = ""
    """What must come just before. It is no part of the finding."""

    def fits(self, values: pl.Series) -> pl.Series:
        """Whether each whole value has this form."""
        fitting = values.str.contains(f"^(?:{self.regex})$")
        if self.valid and fitting.any():
            return fitting.scatter(fitting.arg_true(), self.valid(values.filter(fitting)))
        return fitting

    def find(self, corpus: Corpus) -> pl.DataFrame:
        found = corpus.matches(f"{EDGE}(?:{self.lead})(?:{self.regex})" if self.lead else self.regex)
        if self.lead and len(found):
            leads = corpus.quotes(found).str.extract(f"^({self.lead})(?:{self.regex})$").str.len_chars()
            found = spans(found["start"] + leads.fill_null(0), found["end"])
        if self.valid and len(found):
            found = found.filter(self.valid(corpus.quotes(found)))
        return found.with_columns(likelihood=pl.lit(int(self.likelihood), pl.Int64))


@dataclass(frozen=True)
class Detector:
    info_type: InfoType
    column_names: str = ""
    """A pattern for the words in a column's name, in small letters and with single spaces."""
    technique: str = "scramble"
    """What suits such a column, and gives the fakes in text."""
    patterns: tuple[Pattern, ...] = ()
    search: Callable[[Corpus], pl.DataFrame] | None = None
    """For what no pattern finds: spans with a `likelihood`."""
    context: str = ""
    """Words nearby that make a match two steps more likely."""
    against: str = ""
    """Words just before a match that make it a step less likely."""
    kinds: frozenset[ColumnKind] = CODES
    by_default: bool = True
    """A template that names no info types looks for it."""
    text_name: str = ""
    """For a detector of part of an info type, which only templates know."""

    @property
    def name(self) -> str:
        return self.text_name or self.info_type.value

    @property
    def label(self) -> str:
        return f"{self.text_name.replace('_', ' ').lower()}s" if self.text_name else self.info_type.label

    def find(self, corpus: Corpus) -> pl.DataFrame:
        found = [self.search(corpus)] if self.search else []
        if self.patterns:
            found.append(self._weighed(pl.concat(pattern.find(corpus) for pattern in self.patterns), corpus))
        return pl.concat(frame.select("start", "end", "likelihood").cast(pl.Int64) for frame in found)

    def _weighed(self, found: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
        if found.is_empty():
            return found
        before, quotes, after = corpus.before(found, _BEFORE), corpus.quotes(found), corpus.after(found, _AFTER)
        left, right = before.str.tail(2) + quotes.str.head(1), quotes.str.tail(1) + after.str.head(2)
        is_cut_out = left.str.contains("[0-9]{2}$") | right.str.contains("^[0-9]{2}")
        is_doubtful = left.str.contains("(?:[A-Za-z_]|[0-9][.-])[A-Za-z0-9]$") | right.str.contains(
            "^[A-Za-z0-9](?:[A-Za-z_]|[.-][0-9])"
        )
        if self.against:
            is_doubtful |= before.str.contains(f"(?i)(?:{EDGE}(?:{self.against})(?:{THEN_NUMBER})?|[$€£#] ?)$")
        steps = -is_doubtful.cast(pl.Int64)
        if self.context:
            is_near = (before + " " + after).str.contains(f"(?i){EDGE}(?:{self.context}){EDGE}")
            steps += 2 * (is_near & ~is_doubtful).cast(pl.Int64)
        return found.with_columns(likelihood=(pl.col("likelihood") + steps).clip(1, 5)).filter(~is_cut_out)


def labelled(lead: str, value: str = r"[A-Za-z]{0,4}-?[0-9](?:-?[0-9A-Za-z]){3,29}") -> Pattern:
    """A code that only the word before it gives away."""
    return Pattern(value, lead=f"(?i:{lead}){THEN_NUMBER}")


def terms(*words: str, likelihood: Likelihood = Likelihood.POSSIBLE) -> Pattern:
    return Pattern(f"{EDGE}(?i:{'|'.join(words)}){EDGE}", likelihood)
