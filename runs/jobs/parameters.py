"""Binds a value to each of a job's parameters."""

from dataclasses import dataclass, field
from glob import escape

from connections.catalogue import Catalogue
from connections.models import Connection, Side
from connections.services import named_connection
from rules.references import Reference
from runs.handover.data_factory import settings_of
from runs.handover.settings import Settings
from runs.jobs.binding import BoundSettings, Tables, overlay_rules
from runs.models import Job


@dataclass(frozen=True)
class BoundJob(BoundSettings):
    """A bound job has a value for each parameter. Its properties give the job's settings with those values."""

    job: Job
    fetched: dict[str, str] = field(default_factory=dict)
    """QueryToFetchTables returned these tables, each of which has its file here."""

    @property
    def source(self) -> Connection:
        return self.job.source or named_connection(self._given(self.job.source_parameter), Side.SOURCE)

    @property
    def target(self) -> Connection:
        return self.job.target or named_connection(self._given(self.job.target_parameter), Side.TARGET)

    @property
    def dictionary_connection(self) -> str:
        return str(self._given(self.job.dictionary_connection))

    @property
    def storage_connection(self) -> str:
        return str(self._given(self.job.storage_connection))

    @property
    def delphix(self) -> Settings | None:
        given = {name: self._given(value) for name, value in self.job.delphix.items()}
        return settings_of(given) if given else None

    @property
    def tables(self) -> list[str]:
        return list(map(escape, self.fetched)) if self.fetched else super().tables

    @property
    def target_schema(self) -> str:
        delphix = self.delphix
        return super().target_schema or (delphix.TargetSchemaName if delphix else "")

    @property
    def mask_rules(self) -> Tables:
        parameter = self.job.mask_rule_parameter
        return dict(self.values.get(parameter.name, {})) if parameter else {}

    def rules(self, catalogue: Catalogue) -> Tables:
        base = self.job.ruleset.written if self.job.ruleset else {}
        return overlay_rules(base, self.mask_rules, ignore_case=catalogue.ignores_case)

    @property
    def references(self) -> list[Reference]:
        return self.job.ruleset.written_references if self.job.ruleset else []
