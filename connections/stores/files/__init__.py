"""Folders and buckets, in which each file is a table."""

from connections.stores.base import Store
from connections.stores.csv.store import CsvStore

STORES: list[type[Store]] = [CsvStore]
