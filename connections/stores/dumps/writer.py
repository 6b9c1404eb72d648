"""Writes a copy as one file, and checks on the way what a target database would have checked."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from connections.stores.dumps.constraints import ForeignConstraint, UniqueConstraint
from connections.stores.dumps.format import DumpFormat
from connections.stores.dumps.key_check import MOST_HASHES, KeyCheck
from connections.stores.errors import BrokenConstraint
from connections.stores.files.places.base import Staging, Stream, explaining
from connections.stores.findings import Findings
from connections.stores.portable import Family, Misfit, Portable
from connections.stores.reading import Reader
from connections.stores.writing import Receipt, Writer

_CHECKED_FAMILIES = (Family.TEXT, Family.INTEGER, Family.UUID)


class DigestingOutput:
    """This passes bytes on to a stream, and keeps their number and their SHA-256."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.digest = hashlib.sha256()
        self.size = 0

    def write(self, content: bytes, /) -> int:
        self._stream.write(content)
        self.digest.update(content)
        self.size += len(content)
        return len(content)

    def flush(self) -> None:
        """The stream is flushed when it is closed."""


@dataclass(frozen=True)
class Draft:
    """A draft is the hidden file in which a dump is written."""

    name: str
    format: str
    staging: Staging
    output: DigestingOutput
    closing: ExitStack


class DumpWriter(Writer):
    def __init__(self, reader: Reader, dump_format: DumpFormat, draft: Draft, findings: Findings) -> None:
        self.findings = findings
        self._catalogue = reader.catalogue
        self._format = dump_format
        self._draft = draft
        self._masked: set[Place] = set()
        self._constraints = dump_format.constraints()
        self._keys = KeyCheck(self._constraints, reader, self._masked)

    def copied_texts(self, reader: Reader) -> dict[str, str]:
        return self._format.texts()

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        place = Place(table.name, column.name)
        self._masked.add(place)
        if not column.nullable and values.null_count() > originals.null_count():
            raise BrokenConstraint(f"{place} may not be NULL, but its rule gives NULL. Change the rule.")
        shape = Portable.of(column)
        try:
            if self._format.enforces_types and shape.family in _CHECKED_FAMILIES and not column.is_array:
                shape.fit(values)
            return self._format.encode(values, originals, column)
        except Misfit as misfit:
            raise BrokenConstraint(f"{place} has {misfit} once it is masked. Change the rule.") from None

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        def observed() -> Iterator[pl.DataFrame]:
            for batch in batches:
                if batch.height:
                    self._keys.observe(table, batch)
                    yield batch

        with explaining(f"Writing {self._draft.name}"):
            rows = self._format.write_rows(table, observed())
        self._keys.end(table)
        return rows

    def complete(self) -> str:
        # Only now, since the rows that a leak holds back would be missed as parents.
        if self._keys.problems:
            raise BrokenConstraint(*self._keys.problems)
        with explaining(f"Writing {self._draft.name}"):
            remarks = self._format.finish()
            self._draft.closing.close()
        return " ".join(self._coverage()) + remarks

    def _coverage(self) -> Iterator[str]:
        keys = self._keys
        unique = sum(isinstance(key, UniqueConstraint) for key in keys.passed)
        yield (
            f"No database has loaded this dump. Checked on the way, and held: unique keys: {unique}; foreign keys: "
            f"{len(keys.passed) - unique}; masked values' NULLs, lengths and whole numbers."
        )
        if keys.too_large:
            names = ", ".join(key.name for key in keys.too_large)
            yield f"Past the limit of {MOST_HASHES:,} values held at once: {names}."
        unchecked = [*keys.undecided, *keys.too_large]
        restored = self._constraints.restore_checks_foreign_keys
        never = [key for key in unchecked if isinstance(key, ForeignConstraint) and not restored]
        later = [*(key.name for key in unchecked if key not in never), *self._constraints.others]
        later += [*self._checks_of_masked_values(), "the types of other masked values"]
        yield f"Only a restore can check: {', '.join(later)}."
        if never:
            yield f"Not checked, by a restore either: {', '.join(key.name for key in never)}."

    def _checks_of_masked_values(self) -> Iterator[str]:
        """A check that reads only kept values holds as it did in the source."""
        for table in self._catalogue.tables:
            changed = {c.name for c in table.columns if c.is_generated or Place(table.name, c.name) in self._masked}
            checks = self._catalogue.checks.get(table.name, ())
            yield from (f"the check {one.name} of {table.name}" for one in checks if changed & set(one.columns))

    def receipt(self) -> Receipt:
        draft = self._draft
        dump = {
            "file": draft.name,
            "sha256": draft.output.digest.hexdigest(),
            "size": draft.output.size,
            "format": draft.format,
            "dialect": self._catalogue.dialect,
        }
        with explaining("Preparing to publish"):
            return draft.staging.receipt() | {"dump": dump}

    def publish(self) -> None:
        with explaining("Publishing"):
            self._draft.staging.publish()

    def interrupt(self) -> None:
        """Writing a file never waits for long."""
