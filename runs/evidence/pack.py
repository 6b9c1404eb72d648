"""Seals what was known when a run ended, and hands it out with its plan."""

import json
from datetime import datetime
from typing import Any

from django.conf import settings
from django.utils import timezone

from governance.audit import chain, signatures
from governance.audit.public_keys import is_signed_by
from governance.canonical import canonical_json
from governance.errors import Conflict, Refusal
from governance.models import AuditEvent
from runs.models import Evidence, Run
from runs.plan import digest_of
from runs.review.columns import tables_in_words
from runs.review.decisions import standing_approval_of
from runs.review.risks import risks_of
from runs.review.stream import stream_facts
from runs.review.terms import profiles_in_words

FORMAT = 1
Pack = dict[str, Any]


def _time(moment: datetime | None) -> str | None:
    return chain.timestamp(moment) if moment else None


def seal_evidence(run: Run, ending: AuditEvent) -> None:
    Evidence.objects.create(run=run, text=_sealed(run, ending))


def _sealed(run: Run, ending: AuditEvent) -> str:
    standing = run.whole.standing_approval
    decisions = [
        {
            "officer": d.officer.username,
            "approved": d.approved,
            "at": _time(d.at),
            "until": _time(d.until),
            "comment": d.comment,
        }
        for d in run.deciding_run.decisions.select_related("officer")
    ]
    covering = {"id": standing.pk, "run": standing.run_id, "until": _time(standing.until)} if standing else None
    sealed: Pack = {
        "evidence": FORMAT,
        "software": f"maskgov {settings.MASKGOV_VERSION}",
        "run": run.pk,
        "state": run.state,
        "plan_digest": run.plan_id,
        "ticket": run.ticket,
        "requested_by": run.requested_by.username,
        "authors": run.notes.authors,
        "decisions": decisions,
        "standing_approval": covering,
        "cancelled_by": run.cancelled_by.username if run.cancelled_by else None,
        "cancellation_comment": run.whole.cancellation_comment,
        "times": {name: _time(getattr(run, f"{name}_at")) for name in ("requested", "approved", "started", "ended")},
        "rows": {table["name"]: table["rows"] for table in run.tables},
        "checks": run.checks,
        "problems": run.problems,
        "warnings": run.notes.warnings,
        "audit_event": {"sequence": ending.sequence, "mac": ending.mac},
    }
    if estimates := run.notes.subset_estimates:
        sealed["subset"] = {
            name: {
                "role": estimates[name].role.value,
                "rows": rows,
                "estimated_source_rows": estimates[name].source_rows,
            }
            for name, rows in sealed["rows"].items()
        }
    if dump := run.dump:
        sealed["dump"] = dump.model_dump()
    if run.parent_id:
        sealed["part_of"] = run.parent_id
    if run.is_following and (facts := stream_facts(run)):
        sealed["stream"] = {**facts, "as_of": _time(timezone.now())}
    return canonical_json(signatures.signed(sealed))


def _later_runs(run: Run, decisions: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the standing approval that the run's officers gave, as it is now. It may be revoked after the seal."""
    standing = standing_approval_of(run)
    ends = [decision["until"] for decision in decisions]
    if not standing or not ends or not all(ends):
        return None
    return {
        "until": min(ends),
        "revoked_at": _time(standing.revoked_at),
        "revoked_by": standing.revoked_by.username if standing.revoked_by else None,
        "comment": standing.revocation_comment,
    }


def verified_seal(run: Run) -> Pack:
    """Return what was sealed for the run, without its signature. Refuse if that has been changed."""
    if evidence := Evidence.objects.filter(run=run).first():
        sealed: Pack = json.loads(evidence.text)
    elif run.is_following:
        # An earlier release named the job in place of the run.
        events = AuditEvent.objects.filter(subject__in=[chain.subject_of(run), f"run:{run.name}"])
        sealed = json.loads(_sealed(run, events.latest("sequence")))
    else:
        raise Conflict("A run has evidence once it has ended, or follows changes.")
    is_signed = is_signed_by(signatures.public_key(), sealed)
    if not is_signed or sealed["run"] != run.pk or sealed["plan_digest"] != run.plan_id:
        raise Refusal("The stored evidence does not match its signature: it was changed in maskgov's database.")
    del sealed["signature"]
    return sealed


def pack_of(run: Run) -> Pack:
    """Return the run's signed evidence pack.

    The plan is stored once for all its runs, so it is added here and the whole is signed again.
    """
    sealed = verified_seal(run)
    sealed["later_runs"] = _later_runs(run, sealed["decisions"])
    if run.pipeline_id:
        whole = {"pipeline": run.name, "plan": json.loads(run.plan.text), "steps": [*map(pack_of, run.parts)]}
        return signatures.signed(sealed | whole)
    plan = run.plan.content
    notes = run.notes.model_copy(update={"warnings": sealed.pop("warnings")})
    columns = [
        {
            "table": table.name,
            "column": c.name,
            "holds": c.holds,
            "outcome": c.outcome,
            "technique": c.technique,
            "treatment": c.sentence,
        }
        for table in tables_in_words(plan)
        for c in table.columns
    ]
    described = {
        **plan.model_dump(mode="json", include={"job", "purpose", "recipient", "retention_days", "key_id"}),
        **({"recipients": list(plan.recipients)} if plan.recipients else {}),
        **({"key_id": None, "masked_by": plan.delphix.settings.MaskingEngineIP} if plan.delphix else {}),
        "exceptions": {risk.title: risk.items for risk in risks_of(plan, notes)},
        "profiles": profiles_in_words(plan),
        "columns": columns,
        **({"references": [reference.as_written() for reference in plan.references]} if plan.references else {}),
        "plan": json.loads(run.plan.text),
    }
    return signatures.signed(sealed | described)


def is_signed_pack(pack: Pack, public_key: str) -> bool:
    return (
        "evidence" in pack
        and is_signed_by(public_key, pack)
        and digest_of(canonical_json(pack.get("plan"))) == pack["plan_digest"]
    )
