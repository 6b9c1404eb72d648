"""Provides the admin pages for dictionaries."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from connections.tables import LARGEST_UPLOAD
from governance.dependants import dependants_of
from governance.errors import Refusal, listing
from governance.models import User
from governance.roles import Permission
from governance.web.pages import ServiceAdmin, page_of, reporting, url_of
from governance.web.shortcuts import actor_of
from rules.dictionaries import delete_dictionary, save_dictionary, view_entries
from rules.dictionary_entries import DictionarySpec
from rules.models import Dictionary


class DictionaryForm(forms.ModelForm[Dictionary]):
    file = forms.FileField(
        required=False,
        help_text="CSV whose first line names the columns, up to 20 MB. Its entries appear in copies as they are.",
    )


@admin.register(Dictionary)
class DictionaryAdmin(ServiceAdmin[Dictionary]):
    view_permission = Permission.VIEW_SETUP
    change_permission = Permission.EDIT_SETUP
    introduction = (
        "A dictionary is a list from which the substitute technique picks: an uploaded file, or a table of a source."
    )
    form = DictionaryForm
    list_display = ["name", "entries"]
    list_select_related = ["connection"]
    search_fields = ["name"]

    def get_fields(self, request: Any, obj: Dictionary | None = None) -> list[Any]:
        fields = ["name"]
        if obj:
            fields.append("entries")
        if self.has_add_permission(request):
            fields.append("file")
        return [*fields, "connection", "table"]

    def get_readonly_fields(self, request: Any, obj: Dictionary | None = None) -> tuple[str, ...]:
        return ("name", "entries") if obj else ()

    def entries(self, dictionary: Dictionary) -> str:
        if dictionary.connection:
            return f"{dictionary.table} of {dictionary.connection}"
        return f"{len(dictionary.rows):,} rows of {', '.join(dictionary.columns)}"

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:pk>/entries/", self.browse, methods="GET POST"), *super().get_urls()]

    def panel(self, request: HttpRequest, instance: Dictionary) -> dict[str, Any]:
        return {"used_by": listing(dependants_of(instance))}

    def browse(self, request: HttpRequest, dictionary: Dictionary) -> HttpResponse:
        # Reading a source is audited, so no link or reload of an address does it.
        if request.method == "POST" or not dictionary.connection:
            with reporting(request):
                entries = view_entries(actor=actor_of(request), dictionary=dictionary)
                page = page_of(request, range(len(entries)), 100)
                return self.render(
                    request,
                    "admin/rules/dictionary/entries.html",
                    title=f"Entries of {dictionary}",
                    dictionary=dictionary,
                    columns=entries.columns,
                    page=page,
                    rows=[entries.row(number) for number in page],
                )
        return redirect(url_of(dictionary))

    def save(self, actor: User, values: dict[str, Any]) -> Dictionary:
        name = values["name"]
        connection = values["connection"]
        file = values["file"]
        if file and connection:
            raise Refusal("Give a file or a connection, not both.")
        if file:
            spec = DictionarySpec.of_file(name, file.read(LARGEST_UPLOAD + 1))
        elif not connection and (saved := Dictionary.objects.filter(name=name, connection=None).first()):
            return saved
        else:
            spec = DictionarySpec(name=name, connection=connection and connection.name, table=values["table"] or None)
        return save_dictionary(actor=actor, spec=spec)[0]

    def unshown(self, instance: Dictionary) -> dict[str, Any]:
        return {"file": [instance.columns, instance.rows]}

    def delete(self, actor: User, instance: Dictionary) -> None:
        delete_dictionary(actor=actor, dictionary=instance)
