"""Parses one column's rule as a policy writes it, and writes it back."""

from functools import lru_cache
from typing import Literal, Self

from pydantic import Field

from governance.errors import Refusal, validating
from masking.info_types import InfoType
from masking.known.selection import SCANNED
from masking.step import MaskingStep, WrittenRule

EMPTY: Literal["empty"] = "empty"
WrittenTable = Literal["empty"] | dict[str, WrittenRule]


class Rule(MaskingStep, frozen=True):
    allow: tuple[InfoType, ...] = ()
    """The leak scan may find these info types in the column.

    For a masked column, it may find the column's values in the text of the schema.
    """
    reason: str = Field(default="", max_length=1000, pattern=r"^[^\x00]*$")

    @classmethod
    def parse(cls, written: object) -> Self:
        return cls._parse_name(written) if isinstance(written, str) else cls._parse(written)

    @classmethod
    @lru_cache
    def _parse_name(cls, technique: str) -> Self:
        """Parse a rule that is only a technique's name. Thousands of columns may have the same one."""
        return cls._parse(technique)

    @classmethod
    def _parse(cls, written: object) -> Self:
        given = dict(written) if isinstance(written, dict) else {"technique": written}
        allow = given.pop("allow", None) or ()
        reason = given.pop("reason", None) or ""
        try:
            step = MaskingStep.parse(given)
        except ValueError as error:
            raise Refusal(str(error)) from None
        with validating():
            rule = cls(
                technique=step.technique,
                options=step.options,
                allow=[allow] if isinstance(allow, str) else allow,
                reason=reason,
            )
        if not set(rule.allow) <= set(SCANNED):
            raise Refusal(f"allow takes only what the leak scan looks for: {', '.join(SCANNED)}.")
        if rule.allow and not rule.reason.strip():
            raise Refusal("allow needs a reason, which the approver will read.")
        return rule.model_copy(update={"allow": tuple(sorted(set(rule.allow)))})

    @property
    def keeps_some(self) -> bool:
        """Return whether the rule keeps some values whole, or keeps the text around what it replaces."""
        return any(not step.masks or step.declaration.finds for step in self.walk())

    def as_written(self) -> WrittenRule:
        extras = self.settings.model_dump(mode="json", exclude_defaults=True)
        extras |= self.model_dump(mode="json", include={"allow", "reason"}, exclude_defaults=True)
        return {"technique": self.technique, **extras} if extras else self.technique
