"""Has many threads count log-in attempts and claim chunks in an installation's database, and prints what they got."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import django
from django.db import connection
from django.db.models import Q

THREADS = 12


def at_once(work):
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        try:
            return work(number)
        finally:
            connection.close()

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(run, range(THREADS)))


@contextmanager
def audit_lock_held():
    """On SQLite it would stop every writer, so there it is not taken. On PostgreSQL, whoever asks for it hangs."""
    from governance.audit.chain import audited

    if connection.vendor == "sqlite":
        yield
        return
    with audited():
        yield


def guess_passwords():
    from governance.errors import LockedOut
    from governance.models import AuditEvent
    from governance.signin import lockout

    def guess(name, most):
        try:
            lockout.count_attempt("password", name, most=most)
        except LockedOut:
            return False
        return True

    def log_in(_):
        is_allowed = guess("careful", THREADS)
        lockout.forgive("password", "careful")
        return is_allowed

    allowed = at_once(lambda _: guess("guessed", 5))
    with audit_lock_held():
        allowed += at_once(lambda _: guess("guessed", 5))
        logged_in = at_once(log_in)
    lockouts = AuditEvent.objects.filter(action="user.locked_out").count()
    return {"guesses": sum(allowed), "lockouts": lockouts, "logged_in": sum(logged_in)}


def claim_chunks(files):
    from runs.models import Chunk, Run, State
    from runs.workers.spreading import _claim
    from tests.support.world import World

    world = World(files)
    runs = [world.request(world.simple_job()) for _ in range(2)]
    Run.objects.update(state=State.RUNNING, source_identity="one source")
    for run in runs:
        run.refresh_from_db()
        Chunk.objects.bulk_create(Chunk(run=run, number=number, pieces=[]) for number in range(4))

    def claim_at_once(most_readers):
        chunks = at_once(lambda number: _claim(runs[number % 2], f"helper {number}", most_readers, Q()))
        return [chunk.pk for chunk in chunks if chunk]

    with audit_lock_held():
        limited = claim_at_once(3)
        claimed = limited + claim_at_once(100)
    return {"within_limit": len(limited), "claims": len(claimed), "chunks": len(set(claimed))}


if __name__ == "__main__":
    django.setup()
    print(json.dumps(guess_passwords() | claim_chunks(Path(sys.argv[1]))))
