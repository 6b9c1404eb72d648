"""A connection through SQLAlchemy, which every database but PostgreSQL uses."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import sqlalchemy as sa

from connections.stores.sql.connection import SqlConnection
from connections.stores.sql.errors import Cause, refusal

warnings.filterwarnings("ignore", category=sa.exc.SAWarning)  # of types and indexes that it does not know


def adopt(connection: Any, driver: str) -> sa.Connection:
    """Wrap a driver's open connection. Transactions are begun and ended in SQL, so SQLAlchemy must leave them alone."""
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


class AlchemyConnection(SqlConnection):
    grammar: ClassVar[str]
    """sqlglot's name for the database's SQL."""
    causes: ClassVar[dict[str, Cause]]
    """By the code of an error, what it means."""
    literal: ClassVar[str] = "'(?:[^']|'')*'"
    """The pattern of a text in quotes."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.driver: Any = connection.connection.dbapi_connection
        self._streaming: Any = None

    def close(self) -> None:
        """Close without a word to the server, which then rolls back."""
        if not self.connection.closed:
            self.connection.invalidate()
            self.connection.close()

    @abstractmethod
    def code_of(self, error: Any) -> str: ...

    def column_in(self, error: Any, columns: Sequence[str]) -> str:
        """Return the one of `columns` that the error is about, if it says so."""
        return ""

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
            code = self.code_of(own)
            column = self.column_in(own, columns)
            is_lost = getattr(error, "connection_invalidated", False)
            cause = self.causes.get(code, Cause.LOST if is_lost else Cause.UNKNOWN)
            raise refusal(cause, doing, f"error {code}, column {column}" if column else f"error {code}") from None
        except sa.exc.PendingRollbackError:
            raise refusal(Cause.LOST, doing) from None

    def run(self, statement: str) -> sa.CursorResult[Any]:
        self.end_stream()
        return self.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def rows(self, query: str, **values: Any) -> Sequence[Any]:
        result = self.connection.execute(sa.text(query), values) if values else self.run(query)
        return result.all()

    def value(self, query: str, **values: Any) -> Any:
        return self.rows(query, **values)[0][0]

    def end_stream(self) -> None:
        """Close the cursor of a reader that stopped half way, since a connection serves one query at a time."""
        cursor = self._streaming
        self._streaming = None
        if cursor:
            cursor.close()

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

    def clause(self, name: str, columns: Sequence[str]) -> sa.TableClause:
        """Return a table with these columns, for statements that SQLAlchemy builds."""
        schema, own = self.split(name)
        return sa.table(own, *map(sa.column, columns), schema=schema)
