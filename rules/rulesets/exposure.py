"""Decides whether a changed rule protects less than it did."""

from pydantic import BaseModel

from masking.options import BaseOptions
from masking.step import MaskingStep
from masking.technique import Residue
from rules.rule import Rule
from rules.wording import exempt_branches


def exposes_more(before: Rule, now: Rule) -> bool:
    residue = now.declaration.residue
    is_other_part = residue == before.declaration.residue == Residue.PART and not _hides_as_much(before, now)
    has_new_exemption = any(branch not in exempt_branches(before) for branch in exempt_branches(now))
    allows_more = not set(now.allow) <= set(before.allow)
    return residue > before.declaration.residue or is_other_part or has_new_exemption or allows_more


def _hides_as_much(before: object, now: object) -> bool:
    """Return whether a changed rule, or a part of its options, hides at least as much as before.

    A change that is not known to be safe counts as unsafe.
    """
    if isinstance(before, MaskingStep) and isinstance(now, MaskingStep):
        if before.technique != now.technique:
            return now.declaration.residue < before.declaration.residue
        return _hides_as_much(before.settings, now.settings)
    if isinstance(before, BaseModel) and isinstance(now, BaseModel):
        return all(_is_safer(before, now, name) or _hides_as_much(old, getattr(now, name)) for name, old in before)
    if isinstance(before, dict) and isinstance(now, dict):
        return list(before) == list(now) and all(_hides_as_much(before[name], now[name]) for name in before)
    if isinstance(before, list) and isinstance(now, list):
        return len(before) == len(now) and all(map(_hides_as_much, before, now))
    return before == now


def _is_safer(before: BaseModel, now: BaseModel, option: str) -> bool:
    old = getattr(before, option)
    new = getattr(now, option)
    if not isinstance(now, BaseOptions) or old is None or new is None:
        return False
    return (option in now.higher_hides_more and new > old) or (option in now.lower_hides_more and new < old)
