"""Works out which copies a recipient may pull. Nothing that it says tells them of the set-up."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Max, QuerySet

from connections.stores.writing import Dump
from governance.audit import signatures
from governance.audit.chain import timestamp
from governance.errors import Conflict, NotFound, Refusal
from governance.models import User
from governance.roles import Permission, require
from governance.web.shortcuts import find
from runs.evidence.pack import verified_seal
from runs.lifecycle.copies import why_closed
from runs.models import Copy, Job, Run


@dataclass(frozen=True)
class Offer:
    """An offer is a copy that its recipient may pull now."""

    copy: Copy
    dump: Dump

    def signed_extract(self) -> dict[str, Any]:
        """Return as much of the run's evidence as it takes to verify the file. It names no host, rule or column."""
        copy = self.copy
        sealed = verified_seal(copy.run)
        extract = {
            "kind": "maskgov copy",
            "job": copy.run.name,
            **{name: sealed[name] for name in ("run", "plan_digest", "state", "dump")},
            "made_at": timestamp(copy.made_at),
            "due_at": timestamp(copy.due_at) if copy.due_at else None,
            "checks": [{"name": check["name"], "passed": check["passed"]} for check in sealed["checks"]],
            "rows": sum(sealed["rows"].values()),
        }
        return signatures.signed(extract)


def jobs_naming(user: User) -> QuerySet[Job]:
    """Return the jobs whose latest approved plan names the user. The latest is the one that was requested last."""
    require(user, Permission.FETCH_COPY)
    approved = Run.objects.exclude(approved_at=None).exclude(job=None)
    latest = approved.values("job").annotate(last=Max("pk")).values("last")
    return Job.objects.filter(pk__in=Run.objects.filter(pk__in=latest, recipients=user).values("job"))


def job_naming(user: User, name: str) -> Job:
    """Find the job. One that does not exist is refused in the same words as one that does not name the user."""
    try:
        return find(jobs_naming(user), name=name)
    except NotFound:
        raise NotFound(
            f"No approved plan of a job {name} names you as a recipient. Check the name on My copies, "
            "or ask an engineer to add you."
        ) from None


def latest_copy(user: User, job: Job) -> Copy | None:
    return _copies_naming(user, job).order_by("made_at").last()


def _copies_naming(user: User, job: Job) -> QuerySet[Copy]:
    return Copy.objects.in_targets().filter(run__job=job, run__recipients=user).select_related("run__job")


def latest_offer(user: User, job: Job) -> Offer:
    if not (copy := latest_copy(user, job)):
        raise NotFound(f"{job} has made no copy for you yet.")
    return _offer(copy)


def latest_offer_or_reason(user: User, job: Job) -> Offer | str:
    try:
        return latest_offer(user, job)
    except Refusal as refusal:
        return str(refusal)


def offer_of_run(user: User, job_name: str, run_id: int) -> Offer:
    job = job_naming(user, job_name)
    if not (copy := _copies_naming(user, job).filter(pk=str(run_id)).first()):
        raise NotFound(f"{job} has no copy of run {run_id} for you.")
    return _offer(copy)


def _offer(copy: Copy) -> Offer:
    if reason := why_closed(copy):
        raise Conflict(reason)
    if not (dump := copy.run.dump):
        raise Conflict(f"Run {copy.run_id} left no file that can be pulled. It takes a fresh run.")
    return Offer(copy, dump)
