"""Provides the admin pages for inspection templates."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from governance.audit.chain import audited
from governance.documents import LARGEST_DOCUMENT
from governance.errors import Conflict, Refusal, validating
from governance.models import User
from governance.roles import Permission, require
from governance.web.pages import ServiceAdmin, url_of
from governance.web.shortcuts import actor_of, find
from governance.web.stale import Stale
from masking.inspection.template import labels_of
from rules.admin.template_forms import TemplateEditor, TemplateImportForm
from rules.importers.cloud_dlp import import_template
from rules.inspection import redaction, services
from rules.models import InspectionTemplate


@admin.register(InspectionTemplate)
class TemplateAdmin(ServiceAdmin[InspectionTemplate]):
    view_permission = Permission.VIEW_SETUP
    change_permission = Permission.EDIT_SETUP
    introduction = "An inspection template says what the redact technique looks for in text."
    stock_pages = ("changelist", "delete")
    list_display = ["name", "description", "finds"]
    search_fields = ["name"]

    def finds(self, template: InspectionTemplate) -> str:
        return labels_of(template.content.reported)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("add/", self.add, methods="GET POST"),
            self.route("import/", self.import_file, methods="GET POST"),
            self.route("<int:pk>/change/", self.change, methods="GET POST"),
            self.route("<int:pk>/try/", self.try_text, methods="POST"),
            *super().get_urls(),
        ]

    def delete(self, actor: User, instance: InspectionTemplate) -> None:
        services.delete_template(actor=actor, template=instance)

    def add(self, request: HttpRequest) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)
        return self.change(request, None)

    def change(self, request: HttpRequest, template: InspectionTemplate | None) -> HttpResponse:
        editor = TemplateEditor(template, request.POST or None)
        problems = []
        if request.method == "POST":
            require(request.user, Permission.EDIT_SETUP)
            try:
                saved = self._save(request, template, editor)
                messages.success(request, f"Saved {saved}. A run that uses it needs a new approval after any change.")
                return redirect(url_of(saved))
            except Stale as stale:
                editor = TemplateEditor(template, request.POST)
                problems = stale.problems
            except Refusal as refusal:
                problems = ["Nothing was saved.", *map(editor.reword_location, refusal.problems)]
        return self._page(request, template, editor, problems=problems)

    @audited()
    def _save(
        self, request: HttpRequest, template: InspectionTemplate | None, editor: TemplateEditor
    ) -> InspectionTemplate:
        if template:
            stored = find(InspectionTemplate.objects.all(), pk=template.pk)
            TemplateEditor(stored, None).guard.refuse_if_stale(request, stored)
        with validating():
            spec = services.TemplateSpec.model_validate(editor.entry())
        if not template and InspectionTemplate.objects.filter(name=spec.name).exists():
            raise Conflict(f"There is a template {spec.name} already. Choose another name.")
        return services.save_template(actor=actor_of(request), spec=spec)[0]

    def try_text(self, request: HttpRequest, template: InspectionTemplate) -> HttpResponse:
        """Try the template as the page has it. An officer's page is read-only, and posts only the text."""
        require(request.user, Permission.TRY_TEXT)
        text = request.POST.get("text", "").replace("\r\n", "\n")
        editor = TemplateEditor(template, request.POST if "min_likelihood" in request.POST else None)
        shown: dict[str, Any] = {}
        try:
            with validating():
                spec = redaction.RedactionSpec(template=template.name, texts=[text])
                edited = services.TemplateSpec.model_validate(editor.entry()) if editor.main.is_bound else None
            tried = redaction.redact_texts(actor=actor_of(request), spec=spec, unsaved=edited).results[0]
            shown["tried"] = tried
            shown["findings"] = [(text[found.start : found.end], found) for found in tried.findings]
            shown["is_unsaved"] = edited and edited.document != template.document
        except Refusal as refusal:
            shown["problems"] = list(map(editor.reword_location, refusal.problems))
        return self._page(request, template, editor, **shown)

    def _page(
        self, request: HttpRequest, saved: InspectionTemplate | None, editor: TemplateEditor, **shown: Any
    ) -> HttpResponse:
        title = str(saved or "Add template")
        return self.render(
            request, "admin/rules/inspectiontemplate/edit.html", title=title, saved=saved, editor=editor, **shown
        )

    def import_file(self, request: HttpRequest) -> HttpResponse:
        require(request.user, Permission.EDIT_SETUP)
        form = TemplateImportForm(request.POST or None, request.FILES or None)
        if form.is_valid():
            try:
                content = form.cleaned_data["file"].read(LARGEST_DOCUMENT + 1)
                template = import_template(actor=actor_of(request), name=form.cleaned_data["name"], content=content)
                messages.success(request, "Everything was translated. What is found may differ from Cloud DLP's.")
                return redirect(url_of(template))
            except Refusal as refusal:
                form.add_error(None, forms.ValidationError(refusal.problems))
        return self.render(request, "admin/import.html", title="Import from Cloud DLP", form=form)
