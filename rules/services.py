"""Changes to rulesets and masking keys."""

import secrets
from typing import Any

from pydantic import BaseModel, Field

from connections.models import NAME_PATTERN, Side
from connections.services import Name, named_connection
from governance.audit.chain import audited, record
from governance.edits import delete_input, keep_differences, record_change
from governance.errors import Refusal, collecting, refuse_if
from governance.models import User
from governance.roles import Permission, require
from governance.sealing import seal
from masking import keys
from rules.models import KEY_PURPOSE, MaskingKey, Ruleset
from rules.rule import EMPTY, Rule, WrittenTable

DEFAULT_KEY = "default"


class RulesetSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    source: str | None = None
    tables: dict[Name, Any] = {}
    """Each named table's rules replace its old ones, and None removes them. Other tables stay as they are."""


@audited()
def save_ruleset(*, actor: User, spec: RulesetSpec) -> tuple[Ruleset, bool]:
    """Return the ruleset, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    ruleset = Ruleset.objects.filter(name=spec.name).first() or Ruleset(name=spec.name)
    is_new, before = not ruleset.pk, ruleset.as_policy()
    problems: list[str] = []
    if "source" in spec.model_fields_set:
        with collecting(problems):
            ruleset.source = named_connection(spec.source, Side.SOURCE) if spec.source else None
    given = {name: _checked(name, written, problems) for name, written in spec.tables.items()}
    refuse_if(problems)
    ruleset.tables = {name: written for name, written in (ruleset.tables | given).items() if written}
    ruleset.save()
    after = ruleset.as_policy()
    changed = keep_differences(before, after, "tables")
    inputs = map(ruleset.input_for, changed)
    return ruleset, record_change(ruleset, actor=actor, before=None if is_new else before, after=after, inputs=inputs)


def _checked(table: str, written: object, problems: list[str]) -> WrittenTable | None:
    if written is None:
        return None
    if written == EMPTY:
        return EMPTY
    if not isinstance(written, dict):
        problems.append(f"{table}: a table takes a rule for each column, or the word {EMPTY}.")
        return None
    rules = {}
    for column, rule in written.items():
        with collecting(problems, f"{table}.{column}"):
            if "\0" in column:
                raise Refusal("A name cannot hold a NUL character.")
            rules[column] = Rule.parse(rule).as_written()
    return rules


@audited()
def delete_ruleset(*, actor: User, ruleset: Ruleset) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(ruleset, actor=actor, before=ruleset.as_policy())


@audited()
def default_key() -> MaskingKey:
    """The installation's masking key, made on first use."""
    if existing := MaskingKey.objects.filter(name=DEFAULT_KEY).first():
        return existing
    secret = secrets.token_bytes(keys.KEY_BYTES)
    fingerprint = keys.MaskingKey(secret).fingerprint
    key = MaskingKey.objects.create(
        name=DEFAULT_KEY, fingerprint=fingerprint, sealed_secret=seal(secret.hex(), purpose=KEY_PURPOSE)
    )
    record("maskingkey.created", actor=None, subject=key, key_id=fingerprint)
    return key
