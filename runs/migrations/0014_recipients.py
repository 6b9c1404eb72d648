from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    """A run may now have several copies, so they move to a table with a key of its own."""

    dependencies = [("runs", "0013_protects_less"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]

    operations = [
        migrations.AlterField(
            model_name="job",
            name="recipient",
            field=models.CharField(
                "who receives it",
                blank=True,
                max_length=200,
                help_text="In your own words, such as a team or a supplier.",
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="retention_days",
            field=models.PositiveIntegerField(
                "days that it may be kept",
                blank=True,
                null=True,
                help_text="The register of copies shows when each is due. maskgov then deletes a dump.",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="recipients",
            field=models.JSONField("users who may pull it", blank=True, default=list),
        ),
        migrations.AddField(
            model_name="run",
            name="recipients",
            field=models.ManyToManyField(
                settings.AUTH_USER_MODEL, related_name="+", help_text="The accounts that its plan names."
            ),
        ),
        migrations.CreateModel(
            name="NumberedCopy",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("run", models.ForeignKey("runs.run", models.PROTECT, related_name="copies")),
                (
                    "holder",
                    models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="held_copies"),
                ),
                ("idempotency_key", models.CharField(blank=True, max_length=200)),
                ("location", models.TextField()),
                ("recipient", models.CharField(blank=True, max_length=200)),
                ("made_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("replaced_by", models.ForeignKey("runs.run", models.PROTECT, null=True, related_name="+")),
                (
                    "restored_at",
                    models.DateTimeField(null=True, help_text="When its holder's pull said that it was in place."),
                ),
                (
                    "withdrawn_by",
                    models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"),
                ),
                ("withdrawal_note", models.TextField(blank=True)),
                ("destroyed_at", models.DateTimeField(null=True)),
                (
                    "destroyed_by",
                    models.ForeignKey(
                        settings.AUTH_USER_MODEL,
                        models.PROTECT,
                        null=True,
                        related_name="+",
                        help_text="Nobody, if maskgov deleted its own dump.",
                    ),
                ),
                ("destruction_note", models.TextField(blank=True)),
                (
                    "try_at",
                    models.DateTimeField(null=True, help_text="A dump is deleted once it is due and this is past."),
                ),
                ("tries", models.PositiveIntegerField(default=0)),
                (
                    "deletion_problem",
                    models.TextField(blank=True, help_text="Why maskgov has not deleted a dump that is due."),
                ),
            ],
            options={
                "ordering": ["-run_id", "made_at"],
                "verbose_name_plural": "copies",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("holder", "idempotency_key"),
                        condition=models.Q(("idempotency_key", ""), _negated=True),
                        name="one_copy_for_a_key",
                    )
                ],
            },
        ),
    ]
