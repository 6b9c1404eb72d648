"""Defines the decision that a draft makes about some values: their rule, and the reason for it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from masking.info_types import InfoType
from masking.step import WrittenRule, spelt_out
from rules.discovery.classifying import Classification

SCOPES = ("known", "patterns", "prose")
"""These are the scopes of `redact`, starting with the one that replaces least."""


class Review(StrEnum):
    """A draft's columns are shown in these groups, starting with the one that most needs a person's review."""

    title_text: str
    advice: str

    def __new__(cls, name: str, title: str = "", advice: str = "") -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        member.title_text = title
        member.advice = advice
        return member

    UNEXPLAINED = (
        "unexplained",
        "Masked because nothing explains it",
        "If one of these is harmless and the application needs it, keep it.",
    )
    EMPTIED = "emptied", "Copied without rows", "They look like sessions, caches, tokens or queues."
    PARTLY = (
        "partly",
        "Text and documents that are partly kept",
        "What is not found in them stays. Remove those that the copy can do without.",
    )
    KEPT_TEXT = "kept text", "Kept text", "Discovery saw only a sample. Check that none of these is personal."
    MASKED = "masked", "Personal data and secrets, masked", ""
    PLAIN = "plain", "Keys, amounts, times and categories, kept", ""


@dataclass(frozen=True)
class RuleDecision:
    """This is the rule that discovery proposes for some values, with its reason and its group in the review."""

    rule: WrittenRule = "keep"
    reason: str = ""
    review: Review = Review.PLAIN
    classification: Classification | None = None

    @property
    def label(self) -> InfoType | None:
        """Return the info type of the values as a whole."""
        if self.classification is None:
            return None
        return InfoType.FREE_TEXT if self.classification.inside else self.classification.info_type

    @property
    def technique(self) -> str:
        return str(spelt_out(self.rule)["technique"])

    @property
    def scope(self) -> str | None:
        return self.rule.get("scope") if isinstance(self.rule, dict) else None

    @property
    def is_whole_mask(self) -> bool:
        return self.technique not in ("keep", "redact")


def redaction(scope: str) -> WrittenRule:
    return {"technique": "redact", "scope": scope}


def widest(*scopes: str | None) -> str:
    return max((scope or SCOPES[0] for scope in scopes), key=SCOPES.index)
