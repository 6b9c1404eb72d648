"""The one interface through which every source is read and every target written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl
from pydantic import BaseModel

from connections.catalogue import Catalogue, Column, Counters, Selection, Table, TableCheck
from connections.stores.loading import Follow, Load, Loading
from governance.errors import Passing, Refusal, listing

if TYPE_CHECKING:
    from connections.stores.cdc.changes import Feed, Sink

BATCH_BYTES = 8 * 2**20
Receipt = dict[str, Any]
Ticket = dict[str, Any]
"""With which others join a reader or a writer. Empty if they cannot."""
ASSIGNMENTS = pl.Schema({"original": pl.String, "entry": pl.String})
STORAGE_IS_BUSY = Passing("Another run is using the storage connection. Run again when it has ended.")
TARGET_IS_BUSY = Passing("Another run is writing to this target. Run again when it has ended.")


class BrokenConstraint(Refusal):
    """The masked rows do not satisfy one of the copy's own constraints."""


class Unsound(Refusal):
    """What these tables hold, or were about to get, cannot stand. A stream must copy them again."""

    def __init__(self, *problems: str, tables: set[str]) -> None:
        super().__init__(*problems)
        self.tables = tables


@dataclass(frozen=True)
class Reach:
    """What the operator lets connections use."""

    file_roots: Sequence[Path] = ()
    own_paths: Sequence[Path] = ()
    bucket_roots: Sequence[str] = ()
    """As the operator wrote them, such as s3://exports/masked."""
    identity_roots: Sequence[str] = ()
    """Those in which a connection without a secret may act as the server itself."""
    trusted_keys: Sequence[str] = ()
    """The public keys whose trails count as masked. The first is the installation's own."""
    sign: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Adds `public_key` and `signature`."""
    is_genuine: Callable[[dict[str, Any]], bool] = lambda document: False
    """Whether it is as the key that it names signed it."""


@dataclass(frozen=True)
class Setting:
    """A field of a store's connection form: `user`, `host`, `port` or `path` of the address, or one of its options."""

    name: str
    label: str
    help: str = ""
    is_required: bool = False
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Address:
    url: str
    """In its one spelling, without a password."""
    password: str = field(default="", repr=False)
    server: str = ""
    """Who is sent the password."""


@dataclass(frozen=True)
class Probe:
    identity: str
    """The same under every name for the place. Ends in a slash, and starts with that of any place around it."""
    summary: str
    notes: tuple[str, ...] = ()
    """What an approver should know too, such as how the connection is protected."""
    if_cloned: str = ""
    """Says how a clone, which has its origin's identity, can get one of its own."""


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    targets: dict[str, str] = field(default_factory=dict)
    """Each table's name in the target."""
    matched_on: dict[str, tuple[str, ...]] = field(default_factory=dict)
    triggers: list[str] = field(default_factory=list)
    """The target's own, that the load sets off."""
    counters: Counters = field(default_factory=dict)
    """Those that the loaded columns will have in the target, under the source's names."""

    def note_existing(self, names: Sequence[str], load: Load, *, place: str) -> None:
        if load == Load.CREATE:
            self.problems.append(
                f"The target already has {listing(names)}. Set the job's load to replace, or use an empty {place}."
            )
        else:
            self.warnings.append(f"The run replaces what the target has now: {listing(names)}.")

    def note_computed(self, catalogue: Catalogue) -> None:
        if names := [f"{t.name}.{c.name}" for t in catalogue.tables for c in t.columns if c.is_generated]:
            self.warnings.append(f"Files cannot compute columns, so the copy lacks {listing(names)}.")

    def note_dependants(self, names: Iterable[str]) -> None:
        self.problems.append(
            f"Replacing would break what the plan does not name in the target: {listing(names)}. "
            "Drop these there, or add them to the job."
        )

    def note_referring(self, referring: Sequence[str], harmed: Sequence[str], load: Load) -> None:
        if harmed:
            self.problems.append(
                f"Loading with {load} would change or break rows of {listing(harmed)}, which the plan does not name. "
                "Add these to the job, or drop their foreign keys in the target."
            )
        elif referring:
            self.warnings.append(f"Tables outside the plan refer to the loaded ones: {listing(referring)}.")


def overlap(identity: str, other: str) -> bool:
    return bool(identity and other) and (identity.startswith(other) or other.startswith(identity))


class Piece(BaseModel, frozen=True):
    """Some of a table's rows. By default, all."""

    table: str
    size: int = 0
    """About how many bytes."""
    part: int = 0
    start: int = 0
    stop: int | None = None


class Reader(ABC):
    """One unchanging view of a source."""

    catalogue: Catalogue
    survives_errors: ClassVar[bool] = False
    """After one table has failed, others can still be read."""
    reads_side_by_side: ClassVar[bool] = True
    """One table can be read in the middle of another."""

    @abstractmethod
    def batches(self, table: Table, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        """The cells in the store's own text, with frame columns named by position. May be asked again."""

    @property
    def ticket(self) -> Ticket:
        return {}

    def pieces(self, table: Table) -> list[Piece]:
        """With a ticket, these can be read side by side."""
        return [Piece(table=table.name)]

    def batches_of(self, piece: Piece, table: Table, removed: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Return the rows for a copy. Other ways of reading may guess at text that is not valid.

        This one does so only in the `removed` columns, from which nothing in the copy comes.
        """
        return self.batches(table, table.stored_columns)

    def widen(self, threads: int) -> None:  # noqa: B027
        """So many are about to read."""

    def sample(self, table: Table, columns: Sequence[Column], most_bytes: int = BATCH_BYTES) -> Iterator[pl.DataFrame]:
        """Batches from all over the table, the same ones each time. A store that can skip rows reads about so much."""
        return self.batches(table, columns)

    @abstractmethod
    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        """The values in canonical form, which is the same in every store."""

    def code_page(self, table: Table, column: Column) -> str:
        """Return the Python codec of a column that cannot hold all of Unicode, and otherwise nothing."""
        return ""

    def broken_checks(self, table: Table, rows: Mapping[str, pl.Series]) -> list[TableCheck]:
        """Ask the source which of the table's checks one of these rows would break.

        The values are in canonical form. A check that reads a column which is not given is not tried.
        """
        return []

    def is_null(self, cells: pl.Series) -> pl.Series:
        """Which cells another kind of store should get as NULL."""
        return cells.is_null()

    def left_out(self) -> str:
        """Count the lines that were read so far, and taken for neither a header nor a row."""
        return ""

    def type_texts(self) -> dict[str, str]:
        """The definitions that a stream goes on following, by the name of what they define."""
        return {}

    def schema_texts(self) -> dict[str, str]:
        """The definitions that travel with the rows, by the name of what they define."""
        return {}

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the source fail soon."""


class Loader(ABC):
    """Takes masked rows."""

    ticket: Ticket = {}

    def chunk(self, number: int | None) -> AbstractContextManager["Loader"]:
        """With a ticket, chunks can be loaded side by side, and one that is loaded again is there once."""
        return nullcontext(self)

    def loaded(self, table: Table) -> None:  # noqa: B027
        """All its chunks are in."""

    def keeps_types(self, table: Table) -> bool:
        """Tell whether its columns' types arrive as the source spells them, which may be with a list of values."""
        return False

    def copied_texts(self, reader: Reader) -> dict[str, str]:
        """Return as much of the source's definitions as goes with the rows. By default, that is their names."""
        if reader.catalogue.has_files:
            return {}
        texts = {}
        for table in reader.catalogue.tables:
            types = [column.type for column in table.columns] if self.keeps_types(table) else []
            texts[f"table {table.name}"] = " ".join([table.name, *(column.name for column in table.columns), *types])
        return texts

    def passes(self, table: Table, column: Column) -> bool:
        """Whether the source's cells can be written as they are, without `encode`."""
        return True

    @abstractmethod
    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        """Canonical values as cells, written like the cells that they replace."""

    @abstractmethod
    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        """Return the number of rows that the target says it holds."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the target fail soon."""


class Writer(Loader):
    """Builds a copy that nobody sees before `publish`. Leaving its context without that discards it."""

    findings: Findings
    """Of the target as it is now."""

    def complete(self) -> str | None:
        """Build what goes with the rows. Return what held, if the store has constraints."""
        return None

    def formulas(self) -> str:
        """Count the cells that were written so far, and that a spreadsheet would run."""
        return ""

    def swap(self) -> str | None:
        """The part of `complete` that makes the target's readers wait, and so is put off until the last moment."""
        return None

    def after_load(self) -> int:
        """Run the job's own SQL on the new data, and return the number of statements."""
        raise Refusal("Only a database can run after_load.")

    def rows_in(self, name: str) -> int | None:
        """Count a table's rows after `after_load`, by its name in the target. None means that it cannot be read."""
        return None

    @abstractmethod
    def receipt(self) -> Receipt:
        """What `Store.settle` needs in order to tell, after a crash, whether `publish` took effect."""

    @abstractmethod
    def publish(self) -> None: ...


class Storage(ABC):
    """Remembers unique substitutions, as `ASSIGNMENTS` of keyed digests. One run has it at a time."""

    @abstractmethod
    def load(self, scope: str) -> pl.DataFrame: ...

    @abstractmethod
    def add(self, scope: str, pairs: pl.DataFrame) -> None:
        """All or none, and durably."""


class Store(ABC):
    """Every method raises `Refusal`, worded by the store itself, and never a driver's error."""

    schemes: ClassVar[tuple[str, ...]]
    label: ClassVar[str]
    example: ClassVar[str]
    all_or_nothing: ClassVar[str]
    """How a failed run leaves the target as it was."""
    settings: ClassVar[tuple[Setting, ...]]
    secret_label: ClassVar[str] = "Password"  # noqa: S105
    """Empty if it takes none."""
    experimental: ClassVar[str] = ""
    """Says which of its servers maskgov has been run against little or never."""

    def __init__(self, url: str, password: str, reach: Reach) -> None:
        self.url, self._password, self._reach = url, password, reach

    @classmethod
    @abstractmethod
    def parse(cls, url: str, reach: Reach) -> Address: ...

    @classmethod
    @abstractmethod
    def describe(cls, url: str) -> str:
        """The place, for someone who does not read addresses."""

    @abstractmethod
    def probe(self, *, as_target: bool) -> Probe: ...

    @abstractmethod
    def catalogue(self, selected: Selection) -> Catalogue: ...

    @abstractmethod
    def read(self, selected: Selection) -> AbstractContextManager[Reader]: ...

    @abstractmethod
    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        """What stands in the way of writing this copy here, and what it would replace. Writes nothing."""

    @abstractmethod
    def write(self, reader: Reader, loading: Loading) -> AbstractContextManager[Writer]: ...

    def ask(self, query: str) -> list[dict[str, Any]]:
        """The rows of a user's query about the structure, up to one more than `queries.MOST_ROWS`."""
        raise Refusal(f"A source in {self.label} cannot be queried. Name the tables in the job instead.")

    def published_file(self, receipt: Receipt, name: str) -> Iterator[bytes]:
        """The file as the run with this receipt left it. Refuses at once if it has changed since."""
        raise Refusal(f"A copy in {self.label} cannot be downloaded. Connect to the target instead.")

    def join_reading(self, selected: Selection, ticket: Ticket) -> AbstractContextManager[Reader]:
        raise Refusal(f"Only one worker can read {self.label}.")

    def join_writing(self, reader: Reader, ticket: Ticket) -> AbstractContextManager[Loader]:
        raise Refusal(f"Only one worker can write to {self.label}.")

    def feed(self, follow: Follow, name: str) -> "Feed":
        raise Refusal(f"The changes of {self.label} cannot be followed. Remove follow, and give the job a schedule.")

    def assess_following(self, loading: Loading) -> Findings:
        """What stands in the way of applying changes here."""
        raise Refusal(f"A target in {self.label} cannot be kept current. Remove follow, or choose another target.")

    def sink(self, loading: Loading, name: str) -> AbstractContextManager["Sink"]:
        raise Refusal(f"A target in {self.label} cannot be kept current.")

    @abstractmethod
    def storage(self) -> AbstractContextManager[Storage]: ...

    def has_leftovers(self) -> bool:
        """Tell, without taking a lock, whether rows that were never published are here for `settle` to remove."""
        return False

    @abstractmethod
    def settle(self, receipt: Receipt | None) -> bool | None:
        """Clear up after a writer that died. Return whether it published, or None if that is still open."""


def positional(cells: Iterable[pl.Series], rows: int) -> pl.DataFrame:
    """Users' column names stay out of frames: Polars reads `^…$` and `*` as patterns."""
    columns = {f"c{number}": column for number, column in enumerate(cells)}
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=rows)
