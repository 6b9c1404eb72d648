"""Collects what an officer should know about a plan before approving it."""

from collections.abc import Iterator

from connections.models import Connection
from connections.stores.cdc.changes import signature_in
from governance.errors import listing
from rules.models import MaskingKey
from runs.models import Run, State
from runs.plan import Plan
from runs.planning.inspection import Inspection
from runs.planning.pending_changes import PendingChanges
from runs.planning.resolving import Resolved


def plan_warnings(plan: Plan, inspection: Inspection, resolved: Resolved, from_stores: list[str]) -> list[str]:
    warnings: list[str] = []
    if not inspection.delphix_settings and not inspection.is_masked:
        warnings += _key_warnings(inspection.source, inspection.key, inspection.source_identity)
    warnings += resolved.catalogue.warnings
    warnings += resolved.resolution.findings.warnings
    if not inspection.is_masked:
        warnings += resolved.discovered.warnings(resolved.resolution)
    elif inspection.bound.rules(resolved.catalogue):
        warnings.append("The trail is masked already, so the job's rules are not used.")
    warnings += from_stores
    warnings += _rule_warnings(plan, resolved.pending)
    warnings += inspection.connection_warnings
    return warnings


def _key_warnings(source: Connection, key: MaskingKey, source_identity: str) -> Iterator[str]:
    if not Run.objects.filter(key=key, source_identity=source_identity, state=State.SUCCEEDED).exists():
        yield (
            f"The masking key meets {source} for the first time. Whoever can put values into this source and read "
            "the copy learns how those values are masked in every copy."
        )


def _rule_warnings(plan: Plan, pending: PendingChanges) -> Iterator[str]:
    if not signature_in(plan.objects) and not any(treatment.masks for treatment in plan.treatments.values()):
        yield "No column is masked."
    for table in plan.tables:
        loose = [column.name for column, how in table.columns if how.declaration.has_subject and not how.subject]
        if len(loose) > 1:
            yield (
                f"{table.name}: {listing(loose)} have no subject, so each date moves on its own and their order may "
                "change."
            )
    if pending.places:
        names = sorted(str(place).removesuffix(".") for place in pending.places)
        yield f"There are rules for {listing(names)}, which a change to the source has dropped or is to add."
