"""Describes jobs and runs as the JSON documents of Delphix's API."""

from datetime import UTC, datetime
from typing import Any

from runs.delphix.server.executions import holds_files
from runs.models import Job, Run, State

Document = dict[str, Any]

# Pollers stop only at SUCCEEDED, FAILED or CANCELLED, so every end is one of those.
STATUSES: dict[str, str] = {
    State.PENDING_APPROVAL: "QUEUED",
    State.APPROVED: "QUEUED",
    State.RUNNING: "RUNNING",
    State.SUCCEEDED: "SUCCEEDED",
    State.FAILED: "FAILED",
    State.REJECTED: "FAILED",
    State.EXPIRED: "FAILED",
    State.CANCELLED: "CANCELLED",
}
_MOST_TABLES = 100_000


def _present(**fields: Any) -> Document:
    return {
        name: _time(value) if isinstance(value, datetime) else value
        for name, value in fields.items()
        if value is not None
    }


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "+0000")


def masking_job(job: Job) -> Document:
    """Describe a job. Every job masks "on the fly", since none masks its source in place."""
    kind = job.source and ("FILE" if holds_files(job.source) else "DATABASE")
    return _present(
        maskingJobId=job.pk,
        jobName=job.name,
        rulesetId=job.ruleset_id,
        rulesetType=kind,
        jobDescription=job.purpose,
        multiTenant=not (job.source_id and job.target_id),
        onTheFlyMasking=True,
        onTheFlyMaskingSource=kind and {"connectorId": job.source_id, "connectorType": kind},
    )


def execution(run: Run) -> Document:
    rows = sum(table["rows"] for table in run.tables)
    return _present(
        executionId=run.pk,
        jobId=run.job_id,
        sourceConnectorId=run.source_id,
        targetConnectorId=run.target_id,
        status=STATUSES[run.state],
        rowsMasked=rows,
        rowsTotal=rows if all(table["done"] for table in run.tables) else -1,
        submitTime=run.requested_at,
        startTime=run.started_at,
        endTime=run.ended_at,
        errorMessage=" ".join(run.problems) or None,
    )


def components(run: Run) -> list[Document]:
    """Describe a run's tables. They are published together or not at all, so none ends before its run."""
    reached = sum(table["done"] for table in run.tables) if run.state == State.RUNNING else -1
    documents = []
    for number, table in enumerate(run.tables):
        is_waiting = run.is_under_way and number > reached
        document = _present(
            executionComponentId=run.pk * _MOST_TABLES + number,
            componentName=table["name"],
            executionId=run.pk,
            status="WAITING" if is_waiting else STATUSES[run.state],
            rowsMasked=table["rows"],
            rowsTotal=table["rows"] if table["done"] else -1,
            startTime=None if is_waiting else run.started_at,
            endTime=run.ended_at,
        )
        documents.append(document)
    return documents
