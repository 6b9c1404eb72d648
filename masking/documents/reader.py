"""Opens a column's cells layer by layer, down to their leaves, and writes them back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from masking.arrays import Array, distinct_rows, scattered
from masking.documents import wrappers
from masking.documents.flat_formats import FORM, HSTORE
from masking.documents.format import DecompressionBudget, DocumentFormat, ParsedDocuments, PartRole
from masking.documents.json_format import JSON
from masking.documents.php_format import PHP
from masking.documents.xml_format import XML
from masking.documents.yaml_format import YAML
from masking.errors import Unmaskable

MOST_LAYERS = 12
PIECE_BYTES = 2 * 2**20
"""Searching a text takes some forty times its size in memory, so a column is masked in pieces of this size."""
_STRUCTURES = (JSON, PHP, YAML, XML, HSTORE, FORM, wrappers.URL_ESCAPED, wrappers.HTML_ESCAPED)
DOCUMENTS = (wrappers.TEXT_IN_BYTES, *_STRUCTURES, wrappers.ENCODED_TEXT)
"""The leaves of these formats are whole values."""
WRAPPERS = (wrappers.ANY_BYTES, wrappers.ENCODED_TEXT, wrappers.EMBEDDED)
"""These formats encode a text, so that a plain search of the cell would miss it."""
EVERY_FORMAT = (wrappers.ANY_BYTES, *_STRUCTURES, wrappers.ENCODED_TEXT, wrappers.EMBEDDED)
_LAST_KEY = r"\x01([^\x01\x02]{1,60})(?:\x02[0-9-]+)*$"


def pieces_of(texts: pl.Series, *, counts_repeats: bool = True) -> Iterator[Array]:
    """Yield the positions of the texts in even groups of about `PIECE_BYTES` each."""
    sizes = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    if not counts_repeats and sizes.sum() > PIECE_BYTES:
        sizes *= texts.is_first_distinct().to_numpy()
    total = int(sizes.sum())
    numbers = np.cumsum(sizes) * round(total / PIECE_BYTES) // (total + 1)
    yield from np.split(np.arange(len(texts)), np.flatnonzero(np.diff(numbers)) + 1)


@cache
def _any_of(formats: tuple[DocumentFormat, ...]) -> str:
    return "|".join(f"(?:{_in_ascii(one.pattern)})" for one in formats)


def may_hold_documents(texts: pl.Series, formats: Sequence[DocumentFormat]) -> bool:
    return texts.str.contains(_any_of(tuple(formats))).any()


def _in_ascii(pattern: str) -> str:
    """Restrict a pattern's word characters to ASCII: compiling Unicode's takes longer than searching a small table."""
    return pattern.replace(r"\w", "[[:word:]]")


@dataclass(frozen=True)
class _Layer:
    format: DocumentFormat
    rows: Array
    cut: ParsedDocuments
    inner: "Documents"


class Documents:
    """This opens a column's cells down to their leaves. A text that is no document is a single leaf.

    Each of `leaves` has its cell's `row`, its `text`, `path` and `role`, the name of the outermost `format` round it,
    and the `lead` of the innermost one that has keys. Those that are whole cells come first.
    """

    def __init__(
        self,
        texts: pl.Series,
        formats: Sequence[DocumentFormat],
        inner_formats: Sequence[DocumentFormat] | None = None,
        budget: DecompressionBudget | None = None,
        depth: int = 0,
        is_closed: Array | None = None,
    ) -> None:
        self._texts = texts
        self._layers = list[_Layer]()
        inner_formats = formats if inner_formats is None else inner_formats
        budget = budget or DecompressionBudget()
        is_plain = np.ones(len(texts), bool)
        waiting = np.zeros(0, np.int64)
        if formats and len(texts):
            may_be_document = texts.str.contains(_any_of(tuple(formats))).fill_null(False).to_numpy()
            waiting = np.flatnonzero(may_be_document if is_closed is None else may_be_document & ~is_closed)
        frames = []
        for one in formats:
            if not len(waiting):
                break
            rows = waiting
            if len(formats) > 1:
                rows = waiting[texts.gather(waiting).str.contains(_in_ascii(one.pattern)).to_numpy()]
            if not len(rows):
                continue
            cut = one.cut(texts.gather(rows), budget)
            if not len(cut.rows):
                continue
            if depth == MOST_LAYERS:
                raise Unmaskable(f"holds documents inside each other more than {MOST_LAYERS} deep.")
            closed = cut.parts["role"].to_numpy() != PartRole.STRING
            inner = Documents(cut.parts["text"], inner_formats, None, budget, depth + 1, closed)
            self._layers.append(_Layer(one, rows[cut.rows], cut, inner))
            frames.append(_leaves_of(self._layers[-1]))
            is_plain[rows[cut.rows]] = False
            waiting = waiting[is_plain[waiting]]
        self._plain = np.flatnonzero(is_plain)
        plain = pl.DataFrame({"row": self._plain, "text": texts.gather(self._plain) if frames else texts})
        plain = plain.with_columns(path=pl.lit(""), role=pl.lit(0, pl.Int8), format=pl.lit(""), lead=pl.lit(""))
        filled = [frame for frame in (plain, *frames) if len(frame)]
        self.leaves = pl.concat(filled, rechunk=len(filled) > 1) if filled else plain

    @property
    def has_documents(self) -> bool:
        return bool(self._layers)

    @property
    def formats(self) -> list[tuple[str, Array]]:
        """Return the name of each outermost format, with the positions of the cells that have it."""
        return [(layer.format.name, layer.rows) for layer in self._layers]

    def written(self, texts: pl.Series) -> pl.Series:
        """Return the cells with these texts as their leaves. A cell with no new leaf stays just as it was."""
        if not self._layers:
            return texts
        done = len(self._plain)
        changes = [(self._plain, texts[:done])]
        for layer in self._layers:
            count = len(layer.inner.leaves)
            parts = layer.inner.written(texts[done : done + count])
            done += count
            changed = np.flatnonzero(parts.ne_missing(layer.cut.parts["text"]).to_numpy())
            if len(changed):
                changes.append((layer.rows, layer.cut.join(changed, parts.gather(changed))))
        return scattered(self._texts, changes)


def _leaves_of(layer: _Layer) -> pl.DataFrame:
    one = layer.format
    inner = layer.inner.leaves
    parts = layer.cut.parts
    lead = pl.lit(one.lead)
    if layer.inner.has_documents:
        parts = parts[inner["row"]]
        parts = parts.with_columns(
            path=parts["path"] + inner["path"], role=inner["role"].zip_with(inner["format"] != "", parts["role"])
        )
        lead = pl.when(inner["path"] == "").then(lead).otherwise(inner["lead"])
    rows = pl.Series(layer.rows[parts["owner"].to_numpy()])
    return parts.select(row=rows, text=inner["text"], path="path", role="role", format=pl.lit(one.name), lead=lead)


def key_prefixes_of(leaves: pl.DataFrame) -> pl.Series:
    """Return what stands before each leaf: its key, spelt as its format spells it."""
    spelling = pl.col("lead").str.splitn("{}", 2)
    lead = spelling.struct[0] + pl.col("path").str.extract(_LAST_KEY) + spelling.struct[1]
    firsts, numbers = distinct_rows(leaves["path"], leaves["lead"])
    return leaves.select("path", "lead")[firsts].select(lead.fill_null("")).to_series().gather(numbers)
