"""Plans a job whose masking is handed over to a Delphix engine."""

from collections.abc import Iterable
from dataclasses import replace

from connections.catalogue import Catalogue, Selection, Table
from connections.models import Connection, Side
from connections.opening import (
    open_store,
)
from connections.services import named_connection
from connections.stores import store_for
from connections.stores.capabilities import (
    QueryableSource,
)
from connections.stores.files.places.base import is_visible
from connections.stores.files.store import FileStore
from connections.stores.loading import Loading
from connections.stores.mapping import file_and_sheet, file_stem
from connections.stores.sql.queries import MOST_ROWS
from governance.errors import Problems, Refusal, collecting, listing, refuse_if
from runs.handover.settings import Settings
from runs.jobs.delphix_ties import missing_ties
from runs.jobs.parameters import BoundJob
from runs.plan import Delphix, Endpoint
from runs.planning.delphix_folders import EngineFolders

_STORE = "the engine's files"


def fetch_tables(source: Connection, settings: Settings) -> dict[str, str]:
    """Return the file of each table that QueryToFetchTables lists, or nothing if there is no query to ask."""
    if not (settings.ExtractData and settings.QueryToFetchTables):
        return {}
    problems = Problems()
    with collecting(problems, "QueryToFetchTables"), open_store(source, QueryableSource) as store:
        return _fetched(store, settings.QueryToFetchTables)
    raise problems.refusal()


def _fetched(source: QueryableSource, query: str) -> dict[str, str]:
    rows = [{name.upper(): value for name, value in row.items()} for row in source.ask(query)]
    if not 0 < len(rows) <= MOST_ROWS or "TABLE_NAME" not in rows[0]:
        raise Refusal(f"It must return from 1 to {MOST_ROWS:,} rows, with the columns TABLE_SCHEMA and TABLE_NAME.")
    named = {".".join(map(str, filter(None, (row.get("TABLE_SCHEMA"), row["TABLE_NAME"])))): row for row in rows}
    bare = {str(row["TABLE_NAME"]) for row in rows}
    catalogue = source.catalogue(Selection.only([*named, *bare]))
    tables = {whole if catalogue.has_schemas else str(row["TABLE_NAME"]): whole for whole, row in named.items()}
    if missing := sorted(set(tables) - {table.name for table in catalogue.tables}):
        raise Refusal(
            f"It returns {listing(missing)}, which the source has not as tables. Return TABLE_SCHEMA too, and leave "
            "out views and partitions, as with WHERE TABLE_TYPE = 'BASE TABLE'."
        )
    return {table: f"{whole}.csv" for table, whole in sorted(tables.items())}


def with_fetched_tables(bound: BoundJob) -> BoundJob:
    settings = bound.delphix
    return replace(bound, fetched=fetch_tables(bound.source, settings)) if settings else bound


def plan_handover(bound: BoundJob, settings: Settings, catalogue: Catalogue, identities: tuple[str, str]) -> Delphix:
    files = {
        table.name: bound.fetched.get(table.name) or _file_of(table, catalogue, settings) for table in catalogue.tables
    }
    delphix = Delphix(
        settings=settings,
        share=_folder_endpoint(settings.share),
        container=_folder_endpoint(settings.container) if settings.container else None,
        files=files,
        has_schemas=catalogue.has_schemas,
        has_files=catalogue.has_files,
    )
    problems = Problems(missing_ties(settings))
    with collecting(problems):
        EngineFolders(delphix, Endpoint.of(bound.source)).check(*identities)
    first: dict[str, str] = {}
    problems += (
        f"{table} cannot have a file of its own on the share. Rename it, or leave it out."
        for table, file in files.items()
        if first.setdefault(file.casefold(), table) != table or not is_visible(file) or file_and_sheet(file)[1]
    )
    refuse_if(problems)
    return delphix


def _file_of(table: Table, catalogue: Catalogue, settings: Settings) -> str:
    if not settings.ExtractData:
        return table.name
    return f"{file_stem(table.name) if catalogue.has_files else table.name}.csv"


def _folder_endpoint(name: str) -> Endpoint:
    connection = named_connection(name, Side.STORAGE)
    if not issubclass(store_for(connection.url), FileStore):
        raise Refusal(f"{name} is a database. The share and the container must be folders or buckets.")
    return Endpoint.of(connection)


def as_returned(tables: Iterable[Table], of: Catalogue | Delphix) -> Catalogue:
    """Describe the tables as they come back from the engine.

    Only columns and keys survive in files, so no target takes them for its own kind, and each checks that values fit.
    """
    return Catalogue(tables=tuple(tables), store=_STORE, has_schemas=of.has_schemas, has_files=of.has_files)


def with_table_names(loading: Loading, bound: BoundJob, settings: Settings, catalogue: Catalogue) -> Loading:
    """Name the target's tables as Data Factory's template does: dbo.customer.csv is loaded into customer."""
    if settings.ExtractData or issubclass(store_for(bound.target.url), FileStore):
        return loading
    names = {table.name: file_stem(table.name).split(".")[:2][-1] for table in catalogue.tables}
    return loading.model_copy(update={"target_tables": names | loading.target_tables})
