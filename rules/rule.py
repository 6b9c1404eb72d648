"""One column's rule, as a policy writes it."""

from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from governance.errors import Refusal, validating
from masking.detectors import SCANNED
from masking.info_types import InfoType
from masking.techniques import TECHNIQUES
from masking.techniques.keep import KEEP

EMPTY: Literal["empty"] = "empty"
Written = str | dict[str, Any]
WrittenTable = Literal["empty"] | dict[str, Written]


class Rule(BaseModel, frozen=True):
    technique: str
    options: dict[str, Any] = {}
    """Every option, so that a plan does not depend on a later release's defaults."""
    allow: tuple[InfoType, ...] = ()
    """What the leak scan may find in this column. On a masked column: may find of it in the schema's own text."""
    reason: str = Field(default="", max_length=1000, pattern=r"^[^\x00]*$")

    @classmethod
    def parse(cls, written: object) -> Self:
        given = {"technique": written} if isinstance(written, str) else written
        if not isinstance(given, dict) or not isinstance(given.get("technique"), str):
            raise Refusal("A rule is a technique's name, or a mapping such as {technique: date_shift, days: 90}.")
        options = dict(given)
        name = options.pop("technique").strip().lower()
        if name not in TECHNIQUES:
            close = get_close_matches(name, TECHNIQUES, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(TECHNIQUES)}."
            raise Refusal(f"There is no technique {name[:50]}. {advice}")
        allow, reason = options.pop("allow", None) or (), options.pop("reason", None) or ""
        with validating():
            checked = TECHNIQUES[name].options(**options).model_dump(mode="json")
            rule = cls(
                technique=name, options=checked, allow=[allow] if isinstance(allow, str) else allow, reason=reason
            )
        if not set(rule.allow) <= set(SCANNED):
            raise Refusal(f"allow takes only what the leak scan looks for: {', '.join(SCANNED)}.")
        if rule.allow and not rule.reason.strip():
            raise Refusal("allow needs a reason, which the approver will read.")
        return rule.model_copy(update={"allow": tuple(sorted(set(rule.allow)))})

    @property
    def masks(self) -> bool:
        return self.technique != KEEP.name

    @property
    def chosen_options(self) -> dict[str, Any]:
        return TECHNIQUES[self.technique].options(**self.options).model_dump(mode="json", exclude_defaults=True)

    def as_written(self) -> Written:
        extras = self.chosen_options | self.model_dump(mode="json", include={"allow", "reason"}, exclude_defaults=True)
        return {"technique": self.technique, **extras} if extras else self.technique
