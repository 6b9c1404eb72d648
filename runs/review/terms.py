"""Puts into words the terms on which a copy is made."""

import re
from typing import Any

from connections.demands import Profile
from connections.stores.cdc.changes import signature_in
from connections.stores.files.options import is_dump, is_trail
from connections.stores.loading import Follow, Load
from governance.audit.wording import in_words
from governance.errors import listing
from runs.plan import PipelinePlan, Plan, PlanNotes
from runs.review.delphix import engine_safeguards_of, engine_terms_of
from runs.review.subset import subset_terms_of

PULLED_BY = "Users who may pull it"
_LOADS = {
    Load.CREATE: "Nothing is replaced.",
    Load.REPLACE: "Tables of the same names are replaced.",
    Load.TRUNCATE: "Its tables are emptied, then filled.",
    Load.APPEND: "Its rows stay, and the copy's are added.",
    Load.UPSERT: "Rows that match are overwritten, and the others added.",
    Load.UPDATE: "Rows that match are overwritten, and none is added.",
}


def _value_in_words(value: Any) -> str:
    if not isinstance(value, dict):
        return in_words(value)
    return "\n".join(f"{table}: {in_words(rules)}" for table, rules in value.items()) or "No rules."


def loading_terms_of(plan: Plan) -> dict[str, str]:
    terms = {
        "Schema in the target": plan.target_schema,
        "Tables in the target": "; ".join(f"{table} goes to {name}" for table, name in plan.target_tables.items()),
        "Columns in the target": "; ".join(
            f"{table}.{column} {f'goes to {name}' if name else 'is left out'}"
            for table, columns in plan.column_map.items()
            for column, name in columns.items()
        ),
        "Rows are matched on": "; ".join(f"{table}: {', '.join(names)}" for table, names in plan.match_on.items()),
        "Triggers that the load sets off": "; ".join(plan.target_triggers),
        "SQL that runs after the checks": plan.after_load,
    }
    return {what: words for what, words in terms.items() if words}


def terms_of(plan: Plan) -> dict[str, str]:
    """Return the terms that an approver reads first, in the order in which they are shown."""
    terms = {
        "Purpose": plan.purpose or "None was given.",
        "Who receives it": plan.recipient or ("The users who may pull it." if plan.recipients else "Not stated."),
        **({PULLED_BY: ", ".join(plan.recipients)} if plan.recipients else {}),
        "How long it may be kept": _retention_in_words(plan.retention_days),
        "Copied from": plan.source.in_words,
        "Copied to": plan.target.in_words,
    }
    if signature := signature_in(plan.objects):
        terms["Masked already"] = _signature_in_words(signature)
    if plan.subset:
        terms |= subset_terms_of(plan.subset, plan.parameters)
    if plan.delphix:
        terms |= engine_terms_of(plan.delphix)
    if is_dump(plan.target.url):
        replaced = "Any file of the dump's name" if plan.load == Load.REPLACE else "This job's earlier dump"
        terms["What the target has"] = f"{replaced} is replaced."
    elif plan.load != Load.CREATE:
        terms["What the target has"] = _LOADS[plan.load]
    if plan.follow:
        terms["After the copy"] = _following_in_words(plan, plan.follow)
    return terms | {f"Parameter {name}": _value_in_words(value) for name, value in plan.parameters.items()}


def _retention_in_words(days: int | None) -> str:
    if not days:
        return "No limit is stated."
    return "1 day." if days == 1 else f"{days:,} days."


def _signature_in_words(signature: str) -> str:
    return f"The trail is signed as masked, {signature}. Its values are applied unchanged: this plan masks nothing."


def _following_in_words(plan: Plan, follow: Follow) -> str:
    if is_trail(plan.source.url):
        return (
            "The tables start empty. Every event of the trail is "
            f"{'verified' if signature_in(plan.objects) else 'masked'} "
            "and applied, until the run is cancelled or its approval ends."
        )
    return (
        "Every later change is masked and applied too, until the run is cancelled or its approval ends. "
        f"The source keeps at most {follow.most_retained_mb:,} MB of log for that."
    )


def pipeline_terms_of(plan: PipelinePlan) -> dict[str, str]:
    order = "one after another" if plan.in_turn else "side by side"
    return {
        "Purpose": plan.purpose or "None was given.",
        "Jobs": f"{', '.join(step.job for step in plan.steps)}: {order}. All publish, or none does.",
        **{f"Parameter {name}": _value_in_words(value) for name, value in plan.parameters.items()},
    }


def safeguards_of(plan: Plan) -> dict[str, str]:
    return {
        "What the target has": _LOADS[plan.load],
        **loading_terms_of(plan),
        "Officers the source requires": "Two." if plan.officers == 2 else "One.",
        "Profiles": ", ".join(Profile(profile).label for profile in plan.profiles) or "None.",
        "Masking key": plan.key_id,
        **(engine_safeguards_of(plan.delphix) if plan.delphix else {}),
        **{
            f"Dictionary {name}": f"{pinned.entries:,} entries of {pinned.origin or 'a file'}; id {pinned.digest}."
            for name, pinned in plan.dictionaries.items()
        },
        **{f"Storage {name}": f"{storage.in_words}." for name, storage in plan.storages.items()},
        **text_terms_of(plan),
    }


def text_terms_of(plan: Plan) -> dict[str, str]:
    """Return the terms that say how free text is searched."""
    terms = {
        f"Template {name}": f"{pinned.words} Its id is {pinned.digest}." for name, pinned in plan.templates.items()
    }
    if any(step.declaration.finds for how in plan.treatments.values() for step in how.walk()):
        model = f"the model {plan.name_model}" if plan.name_model else "no model"
        terms["Means of searching text"] = f"Patterns, checksums and word lists, and {model}."
    return terms


def leak_scan_in_words(plan: Plan, notes: PlanNotes) -> list[str]:
    """Say what the scan of a run that is yet to start will do. Afterwards, its check says what it did."""
    if plan.delphix or not any(how.masks for how in plan.treatments.values()):
        return []
    said = [
        "It looks for known values: the distinctive names, user names, addresses, numbers and secrets that this plan "
        "replaces anywhere.",
        "It searches every kept or partly kept cell before its row is written, through wrappers such as base64 and "
        "gzip. A match stops the run, unless an exception above allows it.",
        "It cannot tell that a value is personal if no rule masks it anywhere.",
    ]
    if notes.emptied:
        said.insert(1, f"Those that discovery found in {listing(notes.emptied)}, copied without rows, are known too.")
    return said


def detail_in_lines(detail: str) -> str:
    """Put each of a check's verdicts, and each thing that it could not cover, on a line of its own."""
    return re.sub(r"(?<=\.) (?=Found: |Allowed: |No match\.|Kept bytes |Rows that a branch )", "\n", detail)


def profiles_in_words(plan: Plan) -> str:
    if not plan.profiles:
        return ""
    treatments = plan.treatments.values()
    typed = sum(bool(how.info_type) for how in treatments)
    return (
        f"{safeguards_of(plan)['Profiles']}: no failure among the {typed:,} columns that have an info type. "
        f"The other {len(treatments) - typed:,} were not checked. This is not a statement of compliance."
    )
