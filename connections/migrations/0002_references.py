from typing import Any
from urllib.parse import urlsplit

from django.db import migrations, models


def tie_references_in_use(apps: Any, schema_editor: Any) -> None:
    """What worked before there were ties keeps working, with the host that it has now."""
    connections, webhooks = apps.get_model("connections", "Connection"), apps.get_model("runs", "Webhook")
    uses = [
        (secret, urlsplit(url).netloc.rpartition("@")[2].lower())
        for secret, url in connections.objects.values_list("sealed_password", "url")
    ]
    uses += [
        (secret, "@webhook") for both in webhooks.objects.values_list("sealed_url", "sealed_secret") for secret in both
    ]
    for secret, server in uses:
        if secret.startswith("env:"):
            apps.get_model("governance", "Tie").objects.get_or_create(secret=secret, server=server)


class Migration(migrations.Migration):
    dependencies = [
        ("connections", "0001_initial"),
        ("governance", "0005_ties"),
        ("runs", "0002_parameters_tasks_and_notifications"),
    ]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="user_reference",
            field=models.TextField(blank=True, editable=False, verbose_name="user"),
        ),
        migrations.RunPython(tie_references_in_use, migrations.RunPython.noop),
    ]
