from django.db import migrations

MOVE = """
    INSERT INTO runs_numberedcopy (
        id, run_id, location, recipient, made_at, due_at, replaced_by_id, destroyed_at, destroyed_by_id,
        destruction_note, idempotency_key, withdrawal_note, tries, deletion_problem
    )
    SELECT
        CAST(run_id AS text), run_id, location, recipient, made_at, due_at, replaced_by_id, destroyed_at,
        destroyed_by_id, destruction_note, '', '', 0, ''
    FROM runs_copy
"""


class Migration(migrations.Migration):
    """This stands alone, because PostgreSQL alters no table in the transaction that has filled it."""

    dependencies = [("runs", "0014_recipients")]

    operations = [migrations.RunSQL([MOVE])]
