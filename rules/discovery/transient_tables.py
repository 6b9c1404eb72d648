"""Recognises the tables of sessions, caches, tokens and queues, whose rows a copy is better without."""

import re
from collections.abc import Collection, Mapping, Sequence

from connections.catalogue import Table
from masking.info_types import InfoType
from rules.discovery.classifying import words_of
from rules.discovery.fields import ColumnAnalysis

_ENDING = r"(?: (?:data|store|entry|entries|item|items|table|wizard))?$"
_KINDS = {
    "sessions": (rf"\bsessions?{_ENDING}", r"expir|\bkey|token|\bsid\b|cookie|payload|\bdata$"),
    "a cache": (rf"caches?{_ENDING}|^cache \w+$", r"expir|exptime|key|value|data|\bname$"),
    "tokens": (rf"(?:\b|access|refresh|auth)(?:tokens?|nonces?){_ENDING}", r"token|key|value|secret|hash|nonce"),
    "a queue": (
        rf"\b(?:queues?|jobs?|outbox){_ENDING}",
        r"payload|handler|\bargs\b|arguments|params|attempts|\bcmd\b|dequeued|enqueued",
    ),
}


def kind_of(table: Table, analyses: Sequence[ColumnAnalysis]) -> str | None:
    """Return which kind of transient data a table holds, if any.

    Its columns must say so as well as its name, since a conference has sessions and an agency has jobs.
    """
    name = words_of(re.sub(r"(?i)\.(?:[ct]sv|jsonl|parquet)$", "", table.name).replace("/", ".").rpartition(".")[2])
    for kind, (names, columns) in _KINDS.items():
        if re.search(names, name) and any(re.search(columns, words_of(column.name)) for column in table.columns):
            has_rows = any(len(analysis.values) for analysis in analyses)
            return kind if kind in ("a cache", "a queue") or not has_rows or _holds_secrets(analyses) else None
    return None


def _holds_secrets(analyses: Sequence[ColumnAnalysis]) -> bool:
    classifications = (field.decision.classification for analysis in analyses for field in analysis.fields)
    has_secret = any(found and found.info_type in (InfoType.AUTH_TOKEN, InfoType.PASSWORD) for found in classifications)
    return has_secret or any(group.formats for analysis in analyses for group in analysis.groups)


def without_needed(transient: Mapping[str, str], tables: Collection[Table]) -> dict[str, str]:
    """Return the transient tables, less those to which a filled table has a foreign key that cannot be NULL."""
    emptied = dict(transient)
    while True:
        needed = {
            key.parent
            for table in tables
            if table.name not in emptied
            for key in table.foreign_keys
            if not all(column.nullable for column in table.columns if column.name in key.columns)
        }
        if not needed & set(emptied):
            return emptied
        emptied = {name: kind for name, kind in emptied.items() if name not in needed}
