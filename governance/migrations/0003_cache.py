"""The cache is in the database, so that every process refuses a one-time code that another has seen."""

from typing import Any

from django.core.management import call_command
from django.db import migrations


def create_cache(apps: Any, schema_editor: Any) -> None:
    call_command("createcachetable", "governance_cache", database=schema_editor.connection.alias, verbosity=0)


class Migration(migrations.Migration):
    dependencies = [("governance", "0002_append_only")]
    operations = [migrations.RunPython(create_cache)]
