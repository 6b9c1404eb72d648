"""Folders and buckets, in which each file is a table."""

from connections.stores.base import Store
from connections.stores.files.clouds import AzureStore, GcsStore, S3Store
from connections.stores.files.folder_store import FolderStore

STORES: list[type[Store]] = [FolderStore, S3Store, GcsStore, AzureStore]
