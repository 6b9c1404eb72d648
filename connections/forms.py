"""A connection's form, with the fields that its kind of store declares."""

import re
from typing import Any, ClassVar

from django import forms

from connections.addresses import PARTS, compose, decompose, setting_of, takes_user_reference
from connections.demands import Profile
from connections.models import Connection
from connections.stores import STORES
from connections.stores.address import AddressField
from connections.stores.base import AddressableStore
from governance.queues import queue_named
from governance.secrets.references import is_reference

_REFERENCES = "keyvault:https://NAME.vault.azure.net/secrets/SECRET or env:MASKGOV_SECRET_PROD"
_MAY_HOLD_SECRET = re.compile(r":(?!//).*@|(pass|pwd|secret|key|sig|token)\w*\s*=", re.IGNORECASE | re.DOTALL)
"""This pattern is loose, since an address that was refused may be of any shape."""


def field_name(setting: AddressField) -> str:
    return f"setting_{setting.name}"


class ConnectionForm(forms.ModelForm[Connection]):
    store: ClassVar[type[AddressableStore] | None] = None
    """The kind of store whose fields the form shows. Without one, it asks only for the whole address."""

    profiles = forms.MultipleChoiceField(
        choices=[(profile.value, profile.label) for profile in Profile],
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text=(
            "A plan is refused if a column's info type and rule fail one of these. Set info types in the inventory."
        ),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        connection = self.instance
        if "address" in self.fields and _MAY_HOLD_SECRET.search(self.data.get("address", "")):
            self.fields["address"].widget = forms.PasswordInput({"autocomplete": "new-password"})
        if not connection.source_name:
            self.fields.pop("profiles", None)
        if "password" in self.fields and (stored := connection.sealed_password):
            now = stored if is_reference(stored) else "the stored one"
            self.fields["password"].help_text += f" Leave it empty to keep {now}, which is dropped if the host changes."
        if not (self.store and connection.pk):
            return
        values = decompose(self.store, connection.url)
        values["user"] = connection.user_reference or values["user"]
        for setting in self.store.settings:
            self.initial[field_name(setting)] = value = values.get(setting.name, "")
            field = self.fields[field_name(setting)]
            if isinstance(field, forms.ChoiceField) and value not in ("", *setting.choices):
                field.choices = _choices(*setting.choices, value)

    def clean_queue(self) -> str:
        try:
            return queue_named(self.cleaned_data["queue"])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def clean(self) -> dict[str, Any]:
        """Turn the form's fields into those of a `ConnectionSpec`."""
        super().clean()  # without it, a name that is in use would pass
        given = self.cleaned_data
        settings = self.store.settings if self.store else ()
        typed = {setting: given.pop(field_name(setting)) for setting in settings if field_name(setting) in given}
        given["url"], given["password"] = given.pop("address", ""), given.get("password") or None
        if given["url"] or not self.store:
            return given
        values = {setting.name: "" if value is None else str(value) for setting, value in typed.items()}
        for setting in typed:
            if problem := self._problem(setting, values[setting.name]):
                self.add_error(field_name(setting), problem)
        if not self.errors:
            given["user"] = values.pop("user", None)
            given["url"] = compose(self.store, values | {"user": ""}, over=self.instance.url)
        return given

    def _problem(self, setting: AddressField, value: str) -> str:
        if not value:
            return "This field is required." if setting.is_required else ""
        if setting.name == "host" and not re.fullmatch(r"[\w.-]+|\[?[\da-fA-F]*(:[\da-fA-F.]*){2,}\]?", value):
            return "Give only the name, without a port or slashes. A whole address can be pasted below."
        if setting.name == "path" and self.store and not setting_of(self.store, "host") and value[0] != "/":
            return "Give the whole path, starting with a slash."
        return ""


class _Option(forms.CharField):
    def to_python(self, value: Any) -> str:
        """Keep a value that is only a tab or a space, as a separator may be."""
        return str(value or "").strip() or str(value or "")


def _choices(*values: str) -> list[tuple[str, str]]:
    return [("", "Default"), *((value, value) for value in values)]


def _field(store: type[AddressableStore], setting: AddressField) -> forms.Field:
    """Make a setting's field. The browser requires none of them, since a pasted address takes their place."""
    words: dict[str, Any] = {"label": setting.label, "help_text": setting.help, "required": False}
    if setting.choices:
        return forms.ChoiceField(choices=_choices(*setting.choices), **words)
    if setting.name == "port":
        return forms.IntegerField(min_value=1, max_value=65535, **words)
    if setting.name == "user" and takes_user_reference(store):
        words["help_text"] = f"{setting.help} It may be a reference: {_REFERENCES}.".strip()
    widget = forms.TextInput({"autocomplete": "off", "spellcheck": "false"})
    return (forms.CharField if setting.name in PARTS else _Option)(widget=widget, max_length=2000, **words)


def form_for(store: type[AddressableStore] | None) -> type[ConnectionForm]:
    examples = " or ".join(kind.example for kind in ([store] if store else STORES))
    fields: dict[str, forms.Field] = (
        {field_name(setting): _field(store, setting) for setting in store.settings} if store else {}
    )
    in_place = " It takes the place of the fields above." if store else ""
    fields["address"] = forms.CharField(
        required=not store,
        max_length=2000,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
        help_text=f"Like {examples}.{in_place}",
    )
    if label := store.secret_label if store else "Password or key":
        fields["password"] = forms.CharField(
            label=label,
            widget=forms.PasswordInput({"autocomplete": "new-password"}),
            required=False,
            strip=False,
            help_text=f"Stored encrypted and never shown again; or a reference: {_REFERENCES}.",
        )
    return type("ConnectionForm", (ConnectionForm,), {"store": store, **fields})
