"""Brings maskgov's own database up to this release."""

from functools import cache

from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

_LOCK = 0x6D61736B


@cache
def _latest() -> set[tuple[str, str]]:
    return set(MigrationLoader(None).graph.leaf_nodes())


def is_migrated() -> bool:
    return _latest() <= set(MigrationRecorder(connection).applied_migrations())


def migrate() -> None:
    """Apply the missing migrations. Machines that start together take turns."""
    if is_migrated():
        return
    if connection.vendor != "postgresql":
        call_command("migrate", verbosity=0)
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_LOCK])
    try:
        call_command("migrate", verbosity=0)
    finally:
        connection.close()  # and so unlock
