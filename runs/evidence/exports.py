"""Exports a run's evidence as JSON or PDF, and verifies an exported file."""

import json

from governance.audit.chain import record
from governance.audit.verification import parse_json
from governance.errors import Refusal
from governance.models import User
from governance.reports.report import Export
from governance.roles import Permission, require
from runs.evidence.document import blocks_of
from runs.evidence.pack import is_signed_pack, pack_of
from runs.models import Run


def export_evidence(*, actor: User, run: Run, file_format: str) -> Export:
    require(actor, Permission.VIEW_RUNS)
    if file_format not in ("json", "pdf"):
        raise Refusal("The format must be json or pdf.")
    pack = pack_of(run)
    name = f"evidence-run-{run.pk}.{file_format}"
    record("evidence.exported", actor=actor, subject=run, format=file_format)
    if file_format == "json":
        return Export(name, [json.dumps(pack, indent=1, ensure_ascii=False)])
    from governance.reports.pdf import signed_pdf

    footer = f"maskgov · Evidence of run {run.pk} · plan {run.plan_id[:16]}"
    return Export(name, [signed_pdf(f"Evidence of run {run.pk}", blocks_of(pack), footer=footer)])


def verify_file(content: bytes, public_key: str) -> None:
    """Refuse the file unless this key signed it. It may be an evidence pack in either format, or a report's PDF."""
    if content.startswith(b"%PDF"):
        from governance.reports.pdf import is_signed_pdf

        is_whole = is_signed_pdf(content, public_key)
    elif pack := parse_json(content):
        is_whole = is_signed_pack(pack, public_key)
    else:
        raise Refusal("This is neither an evidence pack nor a PDF. An audit trail's JSONL verifies with verify_audit.")
    if not is_whole:
        raise Refusal(
            "The file does not verify: it was changed or saved again by another program, or the key is another "
            "installation's."
        )
