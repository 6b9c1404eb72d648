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
            name="MaskingKey",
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
                ("fingerprint", models.CharField(max_length=16, unique=True, verbose_name="key id")),
                ("sealed_secret", models.TextField(editable=False)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created")),
            ],
            options={
                "ordering": ["name"],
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
    ]
