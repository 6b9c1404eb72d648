from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0012_subsets")]

    operations = [
        migrations.AddField(
            model_name="run",
            name="protects_less",
            field=models.BooleanField(default=False, help_text="A change since its baseline lets more out."),
        ),
    ]
