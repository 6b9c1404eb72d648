"""Carries a typed password over to the form that comes back, encrypted, so that no page ever holds it in clear."""

import json

from django import forms
from django.http import HttpRequest

from governance.errors import Refusal
from governance.secrets.sealing import seal, unseal

_PREFIX = "kept-"
"""The name of the tick box that `parts/field.html` draws starts with this."""


def _purpose(request: HttpRequest, name: str) -> str:
    """Return a purpose under which the secret opens only in the same session, page and field."""
    return f"typed {request.session.session_key} {request.path} {name}"


def keep_typed_secrets(request: HttpRequest, form: forms.BaseForm) -> None:
    for field in form:
        if field.widget_type == "password" and field.data:
            # As JSON, or `seal` would take env:NAME for a reference.
            sealed = seal(json.dumps(field.data), purpose=_purpose(request, field.html_name))
            field.kept_secret = sealed  # type: ignore[attr-defined]


def restore_typed_secrets(request: HttpRequest) -> None:
    """Put each kept secret back into `request.POST`, unless another was typed in its place."""
    data = request.POST.copy()
    for kept in request.POST:
        name = kept.removeprefix(_PREFIX)
        if name == kept or data.get(name):
            continue
        try:
            data[name] = json.loads(unseal(str(data[kept]), purpose=_purpose(request, name)))
        except (Refusal, ValueError):
            raise Refusal("A password that you typed before could not be kept. Type it again.") from None
    request.POST = data  # type: ignore[assignment]
