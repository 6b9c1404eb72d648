"""Describes what a source demands of the rules: its profiles, and the info types of its columns."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from connections.catalogue import Labels
from connections.names import Name
from masking.info_types import InfoType

NOT_SENSITIVE: Literal["NONE"] = "NONE"


class Profile(StrEnum):
    HIPAA_SAFE_HARBOR = "hipaa_safe_harbor"
    PCI_DSS = "pci_dss"
    GDPR_SPECIAL_CATEGORIES = "gdpr_special_categories"

    @property
    def label(self) -> str:
        return _TITLES[self]


_TITLES = {
    Profile.HIPAA_SAFE_HARBOR: "HIPAA Safe Harbor",
    Profile.PCI_DSS: "PCI DSS",
    Profile.GDPR_SPECIAL_CATEGORIES: "GDPR special categories",
}


class Demands(BaseModel, frozen=True, coerce_numbers_to_str=True):
    profiles: list[Profile] | None = None
    """They stay as they are unless they are given: a safeguard is never dropped by leaving it out."""
    info_types: dict[Name, dict[Name, InfoType | Literal["NONE"]] | None] = {}
    """Each named table's labels replace its old ones."""


def labels_in(info_types: Mapping[str, Mapping[str, str] | None]) -> Labels:
    return {
        table: {name: None if label == NOT_SENSITIVE else InfoType(label) for name, label in columns.items()}
        for table, columns in info_types.items()
        if columns
    }
