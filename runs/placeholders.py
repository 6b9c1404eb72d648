"""Recognises a setting that is written `$name`, and so stands for a parameter."""

import re

PARAMETER = r"\$([A-Za-z_][A-Za-z0-9_]{0,59})"


def parameter_in(value: object) -> str | None:
    """Return the parameter's name if the value is written as `$name`."""
    found = re.fullmatch(PARAMETER, value) if isinstance(value, str) else None
    return found[1] if found else None
