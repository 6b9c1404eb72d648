"""Takes the settings as people copy them out of Data Factory."""

from collections.abc import Mapping
from typing import Any

from governance.errors import Problems, Refusal, collecting, listing, refuse_if, validating
from governance.secrets.references import checked, is_reference
from runs.handover.settings import CONNECTIONS, Settings

SECRETS = ("VaultURLForUsername", "VaultURLForPassword")
_REQUIRED = ("MaskingEngineIP", *SECRETS, "Joblist", "share")


def with_canonical_names(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The template itself writes FileSharerootFolder, and its exports wrap each value."""
    names, written = {name.lower(): name for name in Settings.model_fields}, {}
    for given, wrapped in parameters.items():
        value = wrapped.get("value", wrapped.get("defaultValue")) if isinstance(wrapped, dict) else wrapped
        if (name := names.get(given.strip().lower())) is None or name in written:
            raise Refusal(f"{given[:100]} is unknown, or given twice. Choose from {listing(names.values(), 20)}.")
        written[name] = value
    written = {name: value for name, value in written.items() if value not in (None, "")}
    needed = [*_REQUIRED, *["container"] * ("ContainerRootFolder" in written)]
    hints = dict.fromkeys(CONNECTIONS, " Name the storage connection that leads there.")
    refuse_if(f"{name} is required.{hints.get(name, '')}" for name in needed if name not in written)
    return written


def settings_of(written: Mapping[str, Any]) -> Settings:
    references, problems = {}, Problems()
    for name in (name for name in SECRETS if name in written):
        with collecting(problems, name):
            given = str(written[name]).strip()
            references[name] = checked(given if is_reference(given) else f"keyvault:{given}")
    with collecting(problems), validating():
        settings = Settings.model_validate({**written, **references})
    refuse_if(problems)
    return settings
