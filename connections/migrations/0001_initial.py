import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Connection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=100,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w.-]*$", "Use letters, digits, dots, hyphens and underscores."
                            )
                        ],
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("source", "Source: only ever read"),
                            ("target", "Target: receives copies"),
                            ("storage", "Storage: remembers unique substitutions"),
                        ],
                        max_length=10,
                    ),
                ),
                ("url", models.CharField(max_length=2000, verbose_name="address")),
                ("sealed_password", models.TextField(blank=True, editable=False)),
                (
                    "identity",
                    models.TextField(blank=True, editable=False, help_text="The place that the address last led to."),
                ),
                (
                    "officers",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "One"), (2, "Two")],
                        default=1,
                        help_text="For a source. Going back to one takes effect when two have approved a plan that says so.",
                        verbose_name="officers who must approve",
                    ),
                ),
                ("profiles", models.JSONField(blank=True, default=list)),
                ("info_types", models.JSONField(default=dict, editable=False)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Inventory",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("document", models.JSONField()),
                ("read_at", models.DateTimeField(auto_now=True)),
                (
                    "connection",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="inventory",
                        to="connections.connection",
                    ),
                ),
            ],
        ),
    ]
