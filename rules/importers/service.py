"""Creates a ruleset from a Delphix or GoldenGate file."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, Field

from connections.catalogue import selection
from connections.models import Side
from connections.names import NAME_PATTERN
from connections.opening import read_catalogue
from connections.services import identify, named_connection
from governance.audit.chain import audited, record
from governance.errors import Conflict, validating
from governance.models import User
from governance.roles import Permission, require
from rules.importers.delphix import read_inventory
from rules.importers.draft import Draft
from rules.importers.goldengate import read_parameters
from rules.models import Ruleset
from rules.rulesets.services import save_ruleset
from rules.rulesets.spec import RulesetSpec

IMPORTERS: dict[str, Callable[[bytes, Draft], None]] = {"delphix": read_inventory, "goldengate": read_parameters}


class ImportSpec(BaseModel, frozen=True, extra="forbid"):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    product: Literal["delphix", "goldengate"]
    source: str | None = None


def import_ruleset(*, actor: User, spec: ImportSpec, content: bytes) -> tuple[Ruleset, list[str]]:
    """Return the new ruleset, and what could not be translated."""
    require(actor, Permission.EDIT_SETUP)
    catalogue = None
    if spec.source:
        source = named_connection(spec.source, Side.SOURCE)
        identify(source)
        catalogue = read_catalogue(source, selection([]))
    draft = Draft(catalogue)
    IMPORTERS[spec.product](content, draft)
    with audited(), validating():
        if Ruleset.objects.filter(name=spec.name).exists():
            raise Conflict(f"There is a ruleset {spec.name} already. Choose another name.")
        ruleset, _ = save_ruleset(
            actor=actor, spec=RulesetSpec(name=spec.name, source=spec.source, tables=draft.tables)
        )
        ruleset.not_kept_by_import = draft.not_kept
        ruleset.save(update_fields=["not_kept_by_import"])
        record(
            "ruleset.imported",
            actor=actor,
            subject=ruleset,
            product=spec.product,
            untranslated=draft.untranslated[:1000],
        )
    return ruleset, draft.untranslated
