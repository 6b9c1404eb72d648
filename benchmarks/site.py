"""The server and the installation against which copies are timed."""

import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmarks.workload import SCHEMA
from tests.support.installation import Installation
from tests.support.servers import Postgres


@contextmanager
def postgres_and_site():
    with ExitStack() as stack:
        settings = ("shared_buffers=1GB", "maintenance_work_mem=256MB", "max_wal_size=8GB")
        postgres = stack.enter_context(closing(Postgres(*settings)))
        site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(site.kill)
        yield postgres, site.add_users("engineer", "officer").start()


def shop_of(postgres, customers):
    source = postgres.database(SCHEMA.format(customers=customers))
    source.run("VACUUM (FREEZE, ANALYZE)")
    return source
