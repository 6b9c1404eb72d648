"""Checks that a job's recipients have accounts, and that its target gives them a file to pull."""

from collections.abc import Iterator

from connections.models import Connection
from connections.stores import store_for
from connections.stores.files.options import is_dump
from connections.stores.findings import Findings
from connections.stores.loading import Load
from connections.stores.sql.sqlite.store import SqliteStore
from governance.errors import listing
from governance.models import User
from governance.roles import Role
from runs.models import Job


def recipient_problems(job: Job, target: Connection, findings: Findings) -> Iterator[str]:
    if job.recipients:
        yield from _account_problems(job.recipients)
        yield from _target_problems(job, target, findings)


def _account_problems(names: list[str]) -> Iterator[str]:
    accounts = User.objects.in_bulk(names, field_name="username")
    for name in names:
        if name not in accounts:
            yield (
                f"The recipient {name} has no account. Check the spelling and letter case, or have an admin add one. "
                "With single sign-on, they must log in once."
            )
        elif not accounts[name].is_active:
            yield f"The account of the recipient {name} is switched off. Remove the name from recipients."
        elif Role.RECIPIENT not in accounts[name].roles:
            yield f"{name} lacks the recipient role. Have an admin give it, or remove the name from recipients."


def _target_problems(job: Job, target: Connection, findings: Findings) -> Iterator[str]:
    if not is_dump(target.url) and store_for(target.url) is not SqliteStore:
        yield (
            f"Recipients pull a copy as one file, which {target} does not give. Use a SQLite file, or a folder or "
            "bucket with ?format=sql, sql.gz or pg_dump. Otherwise, remove recipients."
        )
        return
    if target.queue:
        yield (
            f"Recipients pull from the web server, but {target} is on the queue {target.queue}. "
            "Use a target that is on no queue, or remove recipients."
        )
    if job.follow is not None:
        yield "A stream keeps changing its copy, so that cannot be pulled. Remove follow, or remove recipients."
    elif findings.not_rebuilt:
        yield (
            f"Recipients get the whole file, but {target} has {listing(findings.not_rebuilt)}, which the run does not "
            "make afresh. Give the job a file of its own and load with replace, or remove recipients."
        )
    elif not Load(job.load).rebuilds:
        yield f"Recipients get a file that each run makes afresh, so not with {job.load}. Load with replace."
