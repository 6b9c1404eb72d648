"""The databases other than PostgreSQL."""

from connections.stores.base import Store

STORES: list[type[Store]] = []
