"""The databases other than PostgreSQL: one path through SQLAlchemy, and a module for what differs in each."""

from connections.stores.base import Store
from connections.stores.sql.mssql import MssqlStore
from connections.stores.sql.mysql.store import MysqlStore
from connections.stores.sql.oracle import OracleStore
from connections.stores.sql.sqlite.store import SqliteStore

STORES: list[type[Store]] = [MysqlStore, SqliteStore, MssqlStore, OracleStore]
