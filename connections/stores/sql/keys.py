"""The unique and foreign keys that a new table gets: those whose columns and parents are all created with it."""

from collections.abc import Callable, Mapping, Sequence

from connections.catalogue import ForeignKey, UniqueKey
from connections.stores.mapping import Mapped
from connections.stores.sql.dialect import Dialect


def unique_clauses(dialect: Dialect, one: Mapped, keys: Sequence[UniqueKey] | None = None) -> list[str]:
    """Return the clauses for these keys of the source's table, or by default for all of them."""
    clauses = []
    for key in one.source.unique_keys if keys is None else keys:
        names = one.renamed(key.columns)
        repeats_primary = not key.primary and key.columns == one.source.primary_key
        if names and not key.partial and not repeats_primary:
            kind = "PRIMARY KEY" if key.primary else "UNIQUE" if key.nulls_distinct else dialect.equal_nulls_key
            clauses.append(f"{kind} ({dialect.quote_all(names)})")
    return list(dict.fromkeys(clauses))


def foreign_clauses(dialect: Dialect, keys: Sequence[ForeignKey], table: Callable[[str], str]) -> list[str]:
    """`table` gives the quoted name under which a parent is being built."""
    return [
        f"FOREIGN KEY ({dialect.quote_all(key.columns)}) "
        f"REFERENCES {table(key.parent)} ({dialect.quote_all(key.parent_columns)})"
        for key in keys
    ]


def references_of(one: Mapped, by_source: Mapping[str, Mapped]) -> list[ForeignKey]:
    """Return the foreign keys that a new table gets, under the target's names."""
    references = []
    for key in one.source.foreign_keys:
        parent = by_source.get(key.parent)
        if not parent or not parent.is_new:
            continue
        unique = [set(other.columns) for other in parent.source.unique_keys if not other.partial]
        ours = one.renamed(key.columns)
        theirs = parent.renamed(key.parent_columns)
        if ours and theirs and set(key.parent_columns) in unique:
            references.append(ForeignKey(columns=ours, parent=parent.name, parent_columns=theirs))
    return references
