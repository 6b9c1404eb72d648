from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("connections", "0005_remote_calls")]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="may_be_replica",
            field=models.BooleanField(
                default=False,
                editable=False,
                help_text="Whether that place showed signs of having an unknown primary.",
            ),
        ),
    ]
