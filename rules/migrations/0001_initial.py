import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("connections", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Dictionary",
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
                    "table",
                    models.CharField(
                        blank=True,
                        help_text="On that connection, such as public.cities.",
                        max_length=1000,
                        verbose_name="table or file",
                    ),
                ),
                ("columns", models.JSONField(default=list, editable=False)),
                ("rows", models.JSONField(default=list, editable=False)),
                (
                    "connection",
                    models.ForeignKey(
                        blank=True,
                        help_text="In place of a file: a source that holds the list.",
                        limit_choices_to={"role": "source"},
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="connections.connection",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "dictionaries",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="MaskingKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w.-]*$", "Use letters, digits, dots, hyphens and underscores."
                            )
                        ],
                    ),
                ),
                ("fingerprint", models.CharField(max_length=16, unique=True, verbose_name="key id")),
                ("sealed_secret", models.TextField(editable=False)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                ("retired_at", models.DateTimeField(editable=False, null=True, verbose_name="retired")),
            ],
            options={
                "ordering": ["name", "-id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("retired_at", None)), fields=("name",), name="one_key_in_use_of_a_name"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Ruleset",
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
                ("tables", models.JSONField(default=dict, editable=False)),
                (
                    "source",
                    models.ForeignKey(
                        blank=True,
                        help_text="Whose tables the rule pages show. Jobs may use the ruleset with any source.",
                        limit_choices_to={"role": "source"},
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="connections.connection",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="RulesetVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("author", models.CharField(max_length=254)),
                ("saved_at", models.DateTimeField(auto_now_add=True, verbose_name="saved")),
                (
                    "changes",
                    models.JSONField(
                        help_text="The tables that it changed, with their new rules; null for one removed."
                    ),
                ),
                (
                    "ruleset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="rules.ruleset"
                    ),
                ),
            ],
            options={
                "ordering": ["ruleset_id", "number"],
                "constraints": [models.UniqueConstraint(fields=("ruleset", "number"), name="one_version_of_a_number")],
            },
        ),
    ]
