from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0015_numbered_copies")]

    operations = [migrations.DeleteModel("Copy"), migrations.RenameModel("NumberedCopy", "Copy")]
