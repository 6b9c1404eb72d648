"""Sees that a Delphix engine's user name and password go only to a host that they are tied to."""

from collections.abc import Iterator
from contextlib import suppress

from connections.ties import WantedTie
from governance.audit.chain import audited
from governance.errors import Conflict, Refusal
from governance.models import User
from governance.roles import Permission, require
from governance.secrets import ties
from runs.handover.data_factory import SECRETS, settings_of
from runs.handover.settings import Settings
from runs.models import Job
from runs.placeholders import parameter_in

_TIED = ("MaskingEngineIP", *SECRETS)


def missing_ties(settings: Settings) -> Iterator[str]:
    for secret in ties.untied(settings.secrets, settings.server, ties.all_ties()):
        yield (
            f"{secret} is not tied to {settings.server}. Unless a parameter names either, an officer can approve that "
            f"on the job's page; or the operator can add {secret}={settings.server} to MASKGOV_TIES."
        )


def wanted_tie(job: Job) -> WantedTie | None:
    """Return the tie that an officer must approve before the job can log in to its engine, if there is one."""
    if job.delphix and not any(parameter_in(job.delphix[name]) for name in _TIED):
        with suppress(Refusal):  # the operator no longer lists the vault, and a request says so
            settings = settings_of({name: job.delphix[name] for name in _TIED})
            if secrets := ties.untied(settings.secrets, settings.server, ties.all_ties()):
                return WantedTie(server=settings.server, secrets=secrets)
    return None


@audited()
def approve_tie(*, actor: User, job: Job, seen: WantedTie) -> None:
    require(actor, Permission.DECIDE_RUN)
    job.refresh_from_db()
    if not (wanted := wanted_tie(job)):
        raise Conflict(f"{job} is not waiting for a tie.")
    if (seen.server, set(seen.secrets)) != (wanted.server, set(wanted.secrets)):
        raise Conflict(f"{job} now names another host or other secrets than you saw. Look at it again.")
    ties.approve_ties(actor=actor, secrets=wanted.secrets, server=wanted.server, asked_by=job)
