"""One connection to a database, and the SQL that most of them share. Each dialect overrides what differs."""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import polars as pl
import sqlalchemy as sa

from connections.catalogue import Column, Counters, Table, UniqueKey
from connections.stores.findings import Findings
from connections.stores.loading import Load
from connections.stores.mapping import Mapped
from connections.stores.portable import Family, Portable
from connections.stores.reading import positional
from connections.stores.sql import reflection
from connections.stores.sql.cells import Rows, bytes_of, canonical, in_batches, texts_of
from connections.stores.sql.definitions import Definition, Schema
from connections.stores.sql.errors import Cause, refusal
from connections.stores.sql.merging import Merge
from connections.stores.sql.types import TypeMap, column_type
from masking.columns import ColumnKind, ColumnType

SCRATCH = re.compile(r"(?:.*\.)?maskgov_(?:new|old|stage)_[0-9]+")
JOURNAL, BOOKMARKS = "maskgov_journal", "maskgov_streams"

warnings.filterwarnings("ignore", category=sa.exc.SAWarning)  # of types and indexes that it does not know


def adopt(connection: Any, driver: str) -> sa.Connection:
    """Transactions are begun and ended in SQL, so SQLAlchemy must leave them alone."""
    engine = sa.create_engine(
        f"{driver}://",
        creator=lambda: connection,
        poolclass=sa.NullPool,
        hide_parameters=True,
        pool_reset_on_return=None,
    )
    try:
        return engine.connect()
    except sa.exc.DBAPIError as error:
        is_lost = driver != "sqlite" and isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        raise refusal(Cause.LOST if is_lost else Cause.UNKNOWN, "Starting the session") from None


class Session(ABC):
    label: ClassVar[str]
    grammar: ClassVar[str]
    """sqlglot's name for it."""
    types: ClassVar[TypeMap]
    causes: ClassVar[dict[str, Cause]]
    longest_name: ClassVar[int] = 128
    quotes: ClassVar[str] = '""'
    literal: ClassVar[str] = "'(?:[^']|'')*'"
    """The pattern of a text in quotes."""
    begin: ClassVar[str] = "BEGIN"
    insert_into: ClassVar[str] = "INSERT INTO"
    ending: ClassVar[str] = ""
    """What a statement such as MERGE must end in."""
    sampling: ClassVar[str] = ""
    """Follows a table's name, to read a `percent` of its rows."""
    copies_schema: ClassVar[bool] = False
    """A copy within this kind has the source's own definitions, and not only columns and keys."""
    checks_references = True
    """Whether the database checks foreign keys during a load. If not, the writer does afterwards."""
    default_schema: str | None = None
    """None where tables have bare names."""
    owner: str | None = None
    """The schema of the tables with bare names, if it is not the user's."""
    ignores_case = False
    nulls_collide = False
    """A unique constraint takes only one NULL."""
    table_options = ""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.driver: Any = connection.connection.dbapi_connection
        self._streaming: Any = None
        self.is_in_transaction = False
        """A sink's, of which any other is a part."""

    def close(self) -> None:
        """Without a word to the server, which rolls back."""
        if not self.connection.closed:
            self.connection.invalidate()
            self.connection.close()

    @abstractmethod
    def interrupt(self) -> None: ...

    @abstractmethod
    def code_of(self, error: Any) -> str: ...

    @contextmanager
    def explaining(self, doing: str, columns: Sequence[str] = ()) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise refusal(Cause.ENCODING, doing) from None
        except sa.exc.NoSuchTableError:
            raise refusal(Cause.CHANGED, doing) from None
        except (sa.exc.DBAPIError, self.connection.dialect.loaded_dbapi.Error) as error:
            own = getattr(error, "orig", error)
            code, column = self.code_of(own), self.column_in(own, columns)
            is_lost = getattr(error, "connection_invalidated", False)
            detail = f"error {code}" + (f", column {column}" if column else "")
            raise refusal(self.causes.get(code, Cause.LOST if is_lost else Cause.UNKNOWN), doing, detail) from None
        except sa.exc.PendingRollbackError:
            raise refusal(Cause.LOST, doing) from None

    def column_in(self, error: Any, columns: Sequence[str]) -> str:
        """Which of these the error is about."""
        return ""

    def run(self, statement: str) -> sa.CursorResult[Any]:
        self.end_stream()
        return self.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def rows(self, query: str, **values: Any) -> Sequence[Any]:
        return (self.connection.execute(sa.text(query), values) if values else self.run(query)).all()

    def value(self, query: str, **values: Any) -> Any:
        return self.rows(query, **values)[0][0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.is_in_transaction:
            yield
            return
        self.run(self.begin)
        try:
            yield
        except Exception:
            with suppress(sa.exc.SQLAlchemyError):
                self.run("ROLLBACK")
            raise
        self.run("COMMIT")

    def quote(self, name: str) -> str:
        opening, end = self.quotes[0], self.quotes[1]
        return opening + name.replace(end, 2 * end) + end

    def split(self, name: str) -> tuple[str | None, str]:
        """A table's schema, and its own name."""
        schema, _, own = name.partition(".")
        return (schema, own) if self.default_schema else (self.owner, name)

    def table(self, name: str) -> str:
        return ".".join(map(self.quote, filter(None, self.split(name))))

    def beside(self, name: str, own: str) -> str:
        """The name of another table in the same schema."""
        return f"{self.split(name)[0]}.{own}" if self.default_schema else own

    def own_table(self, own: str) -> str:
        return self.beside(f"{self.default_schema}.", own)

    def is_maskgovs(self, name: str) -> bool:
        return name in map(self.own_table, (JOURNAL, BOOKMARKS)) or bool(SCRATCH.fullmatch(name))

    def clause(self, name: str, columns: Sequence[str]) -> sa.TableClause:
        schema, own = self.split(name)
        return sa.table(own, *map(sa.column, columns), schema=schema)

    # What the database holds

    def table_names(self) -> list[str]:
        return reflection.table_names(self)

    def columns(self, inspector: sa.Inspector, name: str) -> list[reflection.Declared]:
        return reflection.columns(self, inspector, name)

    def unique_keys(self, inspector: sa.Inspector, name: str) -> list[UniqueKey]:
        return reflection.unique_keys(self, inspector, name)

    def spelling(self, column: Any) -> str:
        """Of the type of a column that SQLAlchemy has reflected."""
        is_known = not isinstance(column["type"], sa.types.NullType)
        return str(column["type"].compile(self.connection.dialect)) if is_known else "unknown"

    def column_type(self, spelling: str) -> ColumnType:
        return column_type(spelling)

    @abstractmethod
    def row_estimates(self, names: Sequence[str]) -> dict[str, int]: ...

    def counters(self, tables: Iterable[Table]) -> Counters:
        return {}

    def schema(self, tables: Sequence[Table], left_out: Sequence[str]) -> Schema:
        return Schema()

    @abstractmethod
    def definitions(self) -> list[Definition]:
        """At least the views and triggers."""

    # Reading

    @abstractmethod
    def take_snapshot(self) -> str | None:
        """Returns a warning if it is none, or costs the source something."""

    def selected(self, column: Column) -> str:
        """An expression whose value loses nothing as text."""
        return self.quote(column.name)

    def query(self, name: str, selected: Sequence[str], percent: float) -> str:
        some = self.sampling.format(percent=f"{max(percent, 0.00001):f}") if percent < 99 else ""
        return f"SELECT {', '.join(selected) or 'NULL'} FROM {self.table(name)} {some}".strip()

    def cursor(self) -> Any:
        """One that streams."""
        return self.driver.cursor()

    def stream(self, cursor: Any, query: str, frame_of: Callable[[Rows], pl.DataFrame]) -> Iterator[pl.DataFrame]:
        self.end_stream()
        self._streaming = cursor
        cursor.execute(query)
        for batch in in_batches(cursor.fetchmany, frame_of):
            yield batch
            if self._streaming is not cursor:
                raise RuntimeError("Another query has cut this one short.")

    def end_stream(self) -> None:
        """A reader may stop half way, but a connection serves one query at a time."""
        cursor, self._streaming = self._streaming, None
        if cursor:
            cursor.close()

    def batches(self, name: str, columns: Sequence[Column], percent: float) -> Iterator[pl.DataFrame]:
        def frame_of(rows: Rows) -> pl.DataFrame:
            return positional(map(self.cells_of, zip(*rows, strict=True)) if columns else (), len(rows))

        return self.stream(self.cursor(), self.query(name, [*map(self.selected, columns)], percent), frame_of)

    def cells_of(self, values: Sequence[Any]) -> pl.Series:
        return texts_of(values)

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return canonical(cells, column)

    def code_pages(self) -> dict[tuple[str, str], str]:
        """Return the Python codec of each column that cannot hold all of Unicode, by table and column."""
        return {}

    def finds_row(self, name: str, columns: Sequence[Column], given: pl.DataFrame, condition: str) -> bool:
        """Return whether a given row, of canonical values in these columns of the table, meets the condition.

        Only a dialect whose `schema` has the tables' statements is asked.
        """
        raise NotImplementedError

    # Writing

    def fit(self, values: pl.Series, column: Column) -> pl.Series:
        """Raises Misfit for what fits the type in other databases, but would be changed by this one."""
        return values

    def encode(self, values: pl.Series, column: Column, originals: pl.Series | None = None) -> pl.Series:
        """`originals` are given if they are cells of the same type."""
        return values.replace({"t": "1", "f": "0"}) if column.kind == ColumnKind.BOOLEAN else values

    def parameters(self, cells: pl.Series, column: Column) -> list[Any]:
        return (bytes_of(cells) if Portable.of(column).family == Family.BINARY else cells).to_list()

    def insert(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        keys = batch.columns
        statement = self.clause(name, [column.name for column in columns]).insert()
        statement = statement.values({c.name: sa.bindparam(f"maskgov_{k}") for c, k in zip(columns, keys, strict=True)})
        rows = zip(*map(self.parameters, batch.iter_columns(), columns), strict=True)
        names = [f"maskgov_{key}" for key in keys]
        self.connection.execute(statement, [dict(zip(names, row, strict=True)) for row in rows])

    def create_table(self, name: str, columns: Sequence[Column], keys: Sequence[str]) -> None:
        parts = [f"{self.quote(c.name)} {c.type}{'' if c.nullable else ' NOT NULL'}" for c in columns]
        self.run(f"CREATE TABLE {self.table(name)} ({', '.join([*parts, *keys])}) {self.table_options}".strip())

    def enforced(self, keys: Sequence[str]) -> list[str]:
        """Those of these clauses that the database can hold a table to."""
        return list(keys)

    def lacks_key(self, one: Mapped) -> bool:
        """Tell whether the database would refuse this new table for want of a key."""
        return False

    def drop_table(self, name: str) -> None:
        self.run(f"DROP TABLE {self.table(name)}")

    def create_stage(self, merge: Merge) -> None:
        self.run(f"CREATE TABLE {merge.stage} AS SELECT {merge.columns} FROM {merge.target} WHERE 1 = 0")

    def change(self, statement: str) -> None:
        """Runs a statement that stores values, none of which may be cut."""
        self.run(statement)

    def insert_staged(self, merge: Merge) -> None:
        self.change(f"{self.insert_into} {merge.target} ({merge.columns}) {merge.new_rows}")

    def can_update(self, column: Column) -> bool:
        return True

    def update_statement(self, merge: Merge, changed: Sequence[str]) -> str:
        assignments = ", ".join(f"{name} = s.{name}" for name in changed)
        matched = f"USING {merge.stage} s ON ({merge.matching}) WHEN MATCHED THEN UPDATE SET {assignments}"
        return f"MERGE INTO {merge.target} t {matched}{self.ending}"

    def check_target(self, loaded: Sequence[str], kinds: set[str], load: Load, findings: Findings) -> None:
        """Adds what stands in the way of loading these existing tables, and of creating these kinds of things."""
        return

    def create(self, definition: Definition) -> None:
        self.run(definition.sql)

    def drop(self, definition: Definition) -> None:
        self.run(f"DROP {definition.kind.split()[-1].upper()} IF EXISTS {self.table(definition.name)}")


class ServerSession(Session):
    """Where a copy is built beside the target's tables, and takes their names when it is published."""

    if_not_primary: ClassVar[str] = ""
    """The way out, where `is_replica_of` is mistaken."""

    @abstractmethod
    def identity(self) -> str: ...

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def is_read_only(self) -> bool: ...

    @abstractmethod
    def lock(self, purpose: str, seconds: int = 0) -> bool:
        """Takes this database's lock for a purpose, until the session ends."""

    @abstractmethod
    def rename(self, pairs: Sequence[tuple[str, str]]) -> None:
        """All at once, if the database can."""

    def is_replica_of(self, other: "ServerSession") -> bool:
        """Where `identity` does not show it."""
        return False

    def without_rollback(self) -> set[str]:
        """The tables whose changes cannot be undone."""
        return set()

    def check_references(self, *, wanted: bool) -> None:
        """Where `checks_references` is false only for the load's sake."""

    def finishing(self, name: str, columns: Sequence[Column]) -> list[str]:
        """Statements for a table that has got rows, to run once it is published."""
        return []
