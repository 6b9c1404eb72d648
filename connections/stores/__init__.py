"""One package for each kind of store."""

from urllib.parse import parse_qsl

from connections.stores import files, sql
from connections.stores.base import Store
from connections.stores.files.debezium.store import TRAILS
from connections.stores.files.options import TRAIL
from connections.stores.sql.postgres.store import PostgresStore
from governance.errors import Refusal

STORES: list[type[Store]] = [PostgresStore, *sql.STORES, *files.STORES]


def store_for(url: str) -> type[Store]:
    scheme = "file" if url.startswith("/") else url.partition(":")[0].lower()
    for store in STORES:
        if scheme in store.schemes:
            is_trail = dict(parse_qsl(url.partition("?")[2])).get("format") == TRAIL
            return TRAILS.get(store, store) if is_trail else store
    raise Refusal(f"The address must look like {' or '.join(store.example for store in STORES)}.")
