"""The terms on which a copy is made."""

from connections.models import Profile
from connections.stores.base import Load
from runs.plan import Plan


def terms_of(plan: Plan) -> dict[str, str]:
    """What an approver reads first, in that order."""
    days = plan.retention_days
    return {
        "Purpose": plan.purpose or "None was given.",
        "Who receives it": plan.recipient or "Not stated.",
        "How long it may be kept": f"{days:,} day{'s' * (days > 1)}." if days else "No limit is stated.",
        "Copied from": plan.source.in_words,
        "Copied to": plan.target.in_words,
    }


def safeguards_of(plan: Plan) -> dict[str, str]:
    return {
        "What the target has": "Tables of the same names are replaced."
        if plan.load == Load.REPLACE
        else "Nothing is replaced.",
        "Officers the source requires": "Two." if plan.officers == 2 else "One.",
        "Profiles": ", ".join(str(Profile(profile).label) for profile in plan.profiles) or "None.",
        "Masking key": plan.key_id,
        **{
            f"Dictionary {name}": f"{pinned.entries:,} entries of {pinned.origin or 'a file'}; id {pinned.digest}."
            for name, pinned in plan.dictionaries.items()
        },
        **{f"Storage {name}": f"{storage.in_words}." for name, storage in plan.storages.items()},
        **text_terms_of(plan),
    }


def text_terms_of(plan: Plan) -> dict[str, str]:
    """How free text is searched."""
    terms = {
        f"Template {name}": f"{pinned.words} Its id is {pinned.digest}." for name, pinned in plan.templates.items()
    }
    if any(step.declaration.finds for how in plan.treatments.values() for step in how.walk()):
        model = f"the model {plan.name_model}" if plan.name_model else "no model"
        terms["Means of searching text"] = f"Patterns, checksums and word lists, and {model}."
    return terms


def profiles_in_words(plan: Plan) -> str:
    if not plan.profiles:
        return ""
    treatments = plan.treatments.values()
    typed = sum(bool(how.info_type) for how in treatments)
    return (
        f"{safeguards_of(plan)['Profiles']}: no failure among the {typed:,} columns that have an info type. "
        f"The other {len(treatments) - typed:,} were not checked. This is not a statement of compliance."
    )
