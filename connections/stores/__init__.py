"""One package for each kind of store, and the list of them all."""

from connections.stores.access import AccessPolicy
from connections.stores.base import AddressableStore, Store
from connections.stores.dumps.store import DumpStore
from connections.stores.files.clouds import AzureStore, GcsStore, S3Store
from connections.stores.files.debezium.store import TrailStore
from connections.stores.files.folder_store import FolderStore
from connections.stores.files.options import is_dump, is_trail
from connections.stores.files.store import FileStore
from connections.stores.sql.mssql import MssqlStore
from connections.stores.sql.mysql.store import MysqlStore
from connections.stores.sql.oracle import OracleStore
from connections.stores.sql.postgres.store import PostgresStore
from connections.stores.sql.sqlite.store import SqliteStore
from governance.errors import Refusal

STORES: list[type[AddressableStore]] = [
    PostgresStore,
    MysqlStore,
    SqliteStore,
    MssqlStore,
    OracleStore,
    FolderStore,
    S3Store,
    GcsStore,
    AzureStore,
]


def store_for(url: str) -> type[AddressableStore]:
    """Return the kind of store that the address's scheme names."""
    scheme = "file" if url.startswith("/") else url.partition(":")[0].lower()
    for store in STORES:
        if scheme in store.schemes:
            return store
    raise Refusal(f"The address must look like {' or '.join(store.example for store in STORES)}.")


def store_at(url: str, password: str, access: AccessPolicy) -> Store:
    """Return the store at the address. In a folder or a bucket, that may be a trail or dumps."""
    store = store_for(url)(url, password, access)
    if isinstance(store, FileStore) and is_trail(url):
        return TrailStore(store, access)
    if isinstance(store, FileStore) and is_dump(url):
        return DumpStore(store)
    return store
