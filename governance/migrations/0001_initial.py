import django.contrib.auth.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "username",
                    models.CharField(
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                    ),
                ),
                ("full_name", models.CharField(blank=True, max_length=150)),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="e-mail")),
                ("roles", models.JSONField(blank=True, default=list)),
                (
                    "is_active",
                    models.BooleanField(
                        default=True, help_text="Switch this off instead of deleting a user.", verbose_name="active"
                    ),
                ),
            ],
            options={
                "ordering": ["username"],
            },
        ),
        migrations.CreateModel(
            name="Attempts",
            fields=[
                ("subject", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("count", models.PositiveIntegerField(default=0)),
                ("last_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="AuditEvent",
            fields=[
                ("sequence", models.BigIntegerField(primary_key=True, serialize=False, verbose_name="no.")),
                ("at", models.DateTimeField(db_index=True, verbose_name="time")),
                ("actor", models.CharField(blank=True, db_index=True, max_length=150, verbose_name="user")),
                (
                    "door",
                    models.CharField(
                        choices=[("admin", "Web"), ("api", "API"), ("shell", "Server's shell"), ("worker", "Worker")],
                        max_length=10,
                        verbose_name="through",
                    ),
                ),
                ("action", models.CharField(db_index=True, max_length=50)),
                ("subject", models.CharField(db_index=True, max_length=300)),
                (
                    "source",
                    models.CharField(
                        blank=True, db_index=True, help_text="The source that it concerns.", max_length=100
                    ),
                ),
                ("details_json", models.TextField()),
                ("previous", models.CharField(max_length=64)),
                ("mac", models.CharField(max_length=64)),
            ],
            options={
                "verbose_name_plural": "audit trail",
                "ordering": ["-sequence"],
            },
        ),
        migrations.CreateModel(
            name="Chain",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key_fingerprint", models.CharField(max_length=16)),
            ],
        ),
        migrations.CreateModel(
            name="Edit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("input", models.TextField(db_index=True)),
                (
                    "author",
                    models.CharField(
                        help_text="A user's name or e-mail address. They may have no account yet.", max_length=254
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(help_text="What will use it, such as “nightly pipeline”.", max_length=100)),
                ("digest", models.CharField(max_length=64)),
                (
                    "public_id",
                    models.CharField(
                        help_text="The token's first part, which is no secret.", max_length=16, unique=True
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                ("expires_at", models.DateTimeField(verbose_name="expires")),
                ("last_used_at", models.DateTimeField(null=True, verbose_name="last used")),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="tokens", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
                "ordering": ["-id"],
            },
        ),
    ]
