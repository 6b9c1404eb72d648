"""The first step of planning reads the job, its source and its target as they are now."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from connections.catalogue import Catalogue, selection
from connections.models import Connection
from connections.opening import (
    read_catalogue,
)
from connections.services import aliases_of, identify, is_inventory_behind, refresh_inventory
from connections.stores.cdc.changes import signature_in
from governance import edits
from governance.audit.chain import audited, subject_of
from governance.errors import Problems, collecting
from rules.keys.services import key_in_use
from rules.models import MaskingKey
from runs.handover.settings import Settings
from runs.jobs.parameters import BoundJob
from runs.jobs.values import checked_values
from runs.models import Job, Run
from runs.planning import delphix as handover
from runs.planning.history import last_approved_run
from runs.planning.routing import check_one_queue
from runs.planning.streams import live_run
from runs.planning.trails import TrailMapping


@dataclass(frozen=True)
class Inspection:
    bound: BoundJob
    source: Connection
    target: Connection
    delphix_settings: Settings | None
    key: MaskingKey
    authorship: edits.Authorship
    source_identity: str
    target_identity: str
    """This is empty if the target could not be reached."""
    connection_warnings: list[str]
    trail: TrailMapping
    aliases: list[Connection]
    """These are all the connections that lead to the source."""
    last_approved: Run | None
    """This is the job's last approved run from the same source."""
    live: Run | None
    """This is the run whose stream the plan continues."""

    @property
    def job(self) -> Job:
        return self.bound.job

    @property
    def catalogue(self) -> Catalogue:
        return self.trail.catalogue

    @property
    def is_masked(self) -> bool:
        """Return whether the source is a trail that maskgov has masked already."""
        return bool(signature_in(self.catalogue.objects))


def inspect(job: Job, parameters: Mapping[str, Any], problems: Problems) -> Inspection:
    """Add to `problems` what is wrong with either connection, and refuse at once if the source cannot be read."""
    with audited():  # so that the inputs and their authors are of one moment
        job = Job.objects.select_related("source", "target", "ruleset", "mask_rules").get(pk=job.pk)
        bound = BoundJob(job, checked_values(job, parameters))
        source = bound.source
        target = bound.target
        delphix_settings = bound.delphix
        authorship = edits.Authorship()
    check_one_queue(map(subject_of, (source, target)))
    key = key_in_use(job.key)  # which may wait for a vault

    warnings: list[str] = []
    catalogue = None
    source_identity = ""
    target_identity = ""
    with collecting(problems, f"Source {source}"):
        source_identity = _identity_of(source, "Source", warnings)
        bound = handover.with_fetched_tables(bound)
        catalogue = read_catalogue(source, selection(bound.tables))
    with collecting(problems, f"Target {target}"):
        target_identity = _identity_of(target, "Target", warnings)
    if catalogue is None:
        raise problems.refusal()
    if is_inventory_behind(source, catalogue, selection(bound.tables)):
        refresh_inventory(source)

    trail = TrailMapping(bound, catalogue, problems)
    last = last_approved_run(job, source_identity, target_identity)
    return Inspection(
        bound=bound,
        source=source,
        target=target,
        delphix_settings=delphix_settings,
        key=key,
        authorship=authorship,
        source_identity=source_identity,
        target_identity=target_identity,
        connection_warnings=warnings,
        trail=trail,
        aliases=aliases_of(source, source_identity),
        last_approved=last if last and last.source_identity == source_identity else None,
        live=live_run(job, source_identity, target_identity),
    )


def _identity_of(connection: Connection, side: str, warnings: list[str]) -> str:
    probe = identify(connection)
    warnings += [f"{side} {connection}: {note}" for note in probe.notes]
    return probe.identity
