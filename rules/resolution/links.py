"""Finds the links along which a column follows another's rule, and checks that both ends are masked alike."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from connections.catalogue import ForeignKey, Table
from connections.names import Place
from governance.errors import listing
from rules.references import Reference
from rules.treatment import Treatment


@dataclass(frozen=True)
class ColumnLink:
    """Says that one column (the follower) must be masked like another (the leader)."""

    leader: Place
    follower: Place
    foreign_key: ForeignKey | Reference | None
    """The foreign key is None for an inherited column."""

    @property
    def when(self) -> str | None:
        return self.foreign_key.when if isinstance(self.foreign_key, Reference) else None

    def in_follower(self, columns: tuple[str, ...]) -> tuple[str, ...] | None:
        """Return the follower's columns that match these columns of the leader, or None if it lacks one."""
        if not self.foreign_key:
            return columns
        copies = dict(zip(self.foreign_key.parent_columns, self.foreign_key.columns, strict=True))
        return tuple(copies[name] for name in columns) if set(columns) <= set(copies) else None


def declared_links(copied: Mapping[str, Table]) -> Iterator[ColumnLink]:
    """Yield the links that foreign keys and inheritance make between the tables whose rows are copied."""
    for table in copied.values():
        for key in table.foreign_keys:
            for column, parent_column in zip(key.columns, key.parent_columns, strict=True):
                link = ColumnLink(Place(key.parent, parent_column), Place(table.name, column), key)
                if key.parent in copied and link.leader != link.follower:
                    yield link
        for inherited in table.columns:
            for parent in set(inherited.inherited_from) & set(copied):
                yield ColumnLink(Place(parent, inherited.name), Place(table.name, inherited.name), None)


def reference_links(references: Iterable[Reference], tables: Collection[str]) -> Iterator[ColumnLink]:
    """Yield the links that a ruleset's references make between these tables."""
    for reference in references:
        if reference.table in tables and reference.parent in tables:
            yield from (ColumnLink(parent, child, reference) for child, parent in reference.pairs if parent != child)


def broken_links(
    links: Iterable[ColumnLink], treatments: Mapping[Place, Treatment], copied: Collection[str]
) -> Iterator[str]:
    """Yield a problem for each foreign key or reference whose two ends would no longer match once masked."""
    for link in links:
        leader = treatments.get(link.leader)
        follower = treatments.get(link.follower)
        if not (link.foreign_key and leader and follower) or follower.declaration.gives_null:
            continue
        if link.follower.table not in copied:
            continue
        read = tuple(leader.columns_read.values())
        if _effect(leader) != _effect(follower):
            yield (
                f"{link.follower} ({follower.technique}) refers to {link.leader} ({leader.technique}), so "
                "both must be "
                f"masked alike. Put the rule on {link.leader} alone."
            )
        elif link.in_follower(leader.subject) != follower.subject:
            yield (
                f"{link.leader} is shifted by {listing(leader.subject) or 'its own value'}, which "
                f"{link.follower} cannot follow. "
                "Choose a subject that the foreign key also holds."
            )
        elif link.in_follower(read) != tuple(follower.columns_read.values()):
            yield (
                f"{link.leader} is worked out from {listing(read)}, which {link.follower} cannot follow. "
                "Use only columns that the foreign key also holds."
            )
        elif leader.declaration.reads_masked:
            yield f"{link.leader} is referred to by {link.follower}, so its rule cannot use MASKED()."


def _effect(treatment: Treatment) -> tuple[str, dict[str, object]]:
    has_subject = treatment.declaration.has_subject
    return treatment.technique, {
        name: value for name, value in treatment.options.items() if not (has_subject and name == "subject")
    }
