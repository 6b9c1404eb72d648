"""Reads a Delphix engine's settings from Data Factory parameters, as people copy them."""

from collections.abc import Mapping
from typing import Any

from governance.errors import Problems, Refusal, collecting, listing, refuse_if, validating
from governance.secrets.references import checked, is_reference
from runs.handover.settings import CONNECTIONS, Settings

SECRETS = ("VaultURLForUsername", "VaultURLForPassword")
_REQUIRED = ("MaskingEngineIP", *SECRETS, "Joblist", "share")


def with_canonical_names(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters under the names that `Settings` uses, and refuse unknown or missing ones.

    The template itself writes FileSharerootFolder, and its exports wrap each value in a mapping.
    """
    names = {name.lower(): name for name in Settings.model_fields}
    written = {}
    for given, wrapped in parameters.items():
        value = wrapped.get("value", wrapped.get("defaultValue")) if isinstance(wrapped, dict) else wrapped
        name = names.get(given.strip().lower())
        if name is None or name in written:
            raise Refusal(f"{given[:100]} is unknown, or given twice. Choose from {listing(names.values(), 20)}.")
        written[name] = value
    written = {name: value for name, value in written.items() if value not in (None, "")}
    needed = list(_REQUIRED)
    if "ContainerRootFolder" in written:
        needed.append("container")
    hints = dict.fromkeys(CONNECTIONS, " Name the storage connection that leads there.")
    refuse_if(f"{name} is required.{hints.get(name, '')}" for name in needed if name not in written)
    return written


def settings_of(written: Mapping[str, Any]) -> Settings:
    references = {}
    problems = Problems()
    for name in (name for name in SECRETS if name in written):
        with collecting(problems, name):
            given = str(written[name]).strip()
            references[name] = checked(given if is_reference(given) else f"keyvault:{given}")
    with collecting(problems), validating():
        settings = Settings.model_validate({**written, **references})
    refuse_if(problems)
    return settings
