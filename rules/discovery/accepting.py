"""Acts on a scan's findings: writes its suggestions into a ruleset, or records a user's corrections."""

from collections.abc import Sequence

from connections.models import Connection
from connections.names import Names, Place
from connections.services import ConnectionSpec, save_connection
from governance.audit.chain import audited
from governance.errors import Refusal, validating
from governance.models import User
from governance.roles import Permission, require
from rules.discovery.drafts import Advice
from rules.models import Ruleset
from rules.rulesets.confirmation import replaced, require_confirmation
from rules.rulesets.services import save_ruleset
from rules.rulesets.spec import RulesetSpec, checked_tables


def advice_for(source: Connection, ruleset: Ruleset | None, *, masks_keys: bool = False) -> Advice:
    if not ruleset:
        return Advice(source, masks_keys=masks_keys)
    return Advice(
        source,
        ruleset.written,
        references=ruleset.written_references,
        masks_keys=masks_keys,
        forbids_keeping=ruleset.import_forbids_keeping,
    )


@audited()
def draft_rules(
    *,
    actor: User,
    source: Connection,
    ruleset: str,
    places: Sequence[Place] | None = None,
    masks_keys: bool = False,
    confirmed: str = "",
) -> Ruleset:
    """Write discovery's suggestions for `places` into the ruleset, or by default for all its undecided columns."""
    require(actor, Permission.EDIT_SETUP)
    existing = Ruleset.objects.filter(name=ruleset).first()
    advice = advice_for(source, existing, masks_keys=masks_keys)
    draft = advice.draft() if places is None else advice.draft_of(place for place in places if place in advice.columns)
    if places is not None and not draft.tables:
        raise Refusal(_why_no_suggestions(advice))
    with validating():
        entry = {"name": ruleset, **draft.as_written()}
        if not existing:
            entry["source"] = source.name
        spec = RulesetSpec.model_validate(entry)
    if existing:
        require_confirmation(replaced(existing.tables, checked_tables(draft.tables)), confirmed)
    return save_ruleset(actor=actor, spec=spec)[0]


def _why_no_suggestions(advice: Advice) -> str:
    if not (advice.scan and advice.scan.scanned_at):
        return f"Nothing was written: discovery has not run on {advice.source} yet. Run it first."
    return "Nothing was written: there is no suggestion for these columns. Give them rules on the ruleset's page."


@audited()
def correct(*, actor: User, source: Connection, places: Sequence[Place], info_type: str | None) -> None:
    """Record the info type of these columns, which overrides what scans find. None removes the correction."""
    source.refresh_from_db()
    ignore_case = Advice(source).catalogue.ignores_case
    tables = dict[str, dict[str, str]]()
    for place in places:
        name = Names(source.info_types, ignore_case=ignore_case).find(place.table) or place.table
        labels = tables.setdefault(name, dict(source.info_types.get(name, {})))
        labels.pop(Names(labels, ignore_case=ignore_case).find(place.column) or "", None)
        if info_type:
            labels[place.column] = info_type
    with validating():
        spec = ConnectionSpec(name=source.name, role=source.role, url=source.url, info_types=tables)
    save_connection(actor=actor, spec=spec)
