from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("connections", "0004_errands")]

    # The table keeps its name, so neither step changes it.
    operations = [
        migrations.AlterModelTable(name="errand", table="connections_errand"),
        migrations.RenameModel(old_name="Errand", new_name="RemoteCall"),
    ]
