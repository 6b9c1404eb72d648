"""Provides the bases of the admin's pages, which take permissions from the role table and save through services."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import flatten_fieldsets
from django.core.paginator import Page, Paginator
from django.db import models
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.text import capfirst
from django.views.decorators.http import require_http_methods

from governance.audit.chain import audited
from governance.dependants import dependants_of
from governance.edits import State
from governance.errors import Forbidden, Refusal, validating
from governance.models import User
from governance.roles import Permission, may, require
from governance.web.shortcuts import actor_of, find
from governance.web.stale import FINGERPRINT
from governance.web.stale_forms import FormGuard
from governance.web.typed_secrets import keep_typed_secrets, restore_typed_secrets

Shown = TypeVar("Shown", bound=models.Model)
_NOT_SAVED = "maskgov.not_saved"
"""Under this key, a request's META holds the problems with which its form is drawn again."""


def url_of(instance: models.Model, view: str = "change") -> str:
    return reverse(f"admin:{instance._meta.app_label}_{instance._meta.model_name}_{view}", args=[instance.pk])


def page_of(request: HttpRequest, items: Any, size: int) -> Page[Any]:
    return Paginator(items, size).get_page(request.GET.get("page"))


@contextmanager
def reporting(request: HttpRequest) -> Iterator[None]:
    """Show a refusal on the next page."""
    try:
        yield
    except Forbidden:
        raise
    except Refusal as refusal:
        for problem in refusal.problems[:20]:
            messages.error(request, problem)


class ReadOnlyAdmin(admin.ModelAdmin[Shown]):
    view_permission: Permission | None
    """None opens the page to every user."""
    introduction = ""
    stock_pages: tuple[str, ...] = ("changelist",)
    actions = None
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Shown | None = None) -> bool:
        return self.view_permission is None or may(request.user, self.view_permission)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        plural = str(self.opts.verbose_name_plural)
        return super().changelist_view(request, {"title": plural[0].upper() + plural[1:], **(extra_context or {})})

    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if str(url.name).rpartition("_")[2] in self.stock_pages]

    def route(self, pattern: str, view: Callable[..., HttpResponseBase], *, methods: str = "GET") -> URLPattern:
        """Route a page under its method's name. Only those who may see the model may open it."""

        @require_http_methods(methods.split())
        def guarded(request: HttpRequest, pk: int | str | None = None) -> HttpResponseBase:
            if self.view_permission:
                require(request.user, self.view_permission)
            return view(request) if pk is None else view(request, find(self.get_queryset(request), pk=pk))

        return path(
            pattern,
            self.admin_site.admin_view(guarded),
            name=f"{self.opts.app_label}_{self.opts.model_name}_{view.__name__}",
        )

    def render(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        return TemplateResponse(request, template, {"opts": self.opts, **context})


class ServiceAdmin(ReadOnlyAdmin[Shown]):
    """This admin hands its form to a service, and shows the service's refusal as the form's errors."""

    change_permission: Permission | None
    permanent_fields: tuple[str, ...] = ("name",)
    stock_pages: tuple[str, ...] = ("changelist", "add", "change", "delete")

    def save(self, actor: User, values: dict[str, Any]) -> Shown:
        raise NotImplementedError

    def delete(self, actor: User, instance: Shown) -> None:
        raise NotImplementedError

    def before_lock(self, request: HttpRequest, object_id: str | None) -> AbstractContextManager[None]:
        """Do the slow work that a save needs, such as asking a vault, before the audit lock is taken."""
        return nullcontext()

    def try_out(self, actor: User, values: dict[str, Any]) -> str:
        """Answer a button named `try`, with what is typed and without saving it."""
        raise Refusal("This form can only be saved.")

    def panel(self, request: HttpRequest, instance: Shown) -> dict[str, Any]:
        """Return more context for the page of a saved object."""
        return {}

    def unshown(self, instance: Shown) -> State:
        """Return what is stored behind each field that is drawn empty, such as a password."""
        return {}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.change_permission is None or may(request.user, self.change_permission)

    def has_change_permission(self, request: HttpRequest, obj: Shown | None = None) -> bool:
        return self.has_add_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Shown | None = None) -> bool:
        return "delete" in self.stock_pages and self.has_add_permission(request)

    def get_readonly_fields(self, request: HttpRequest, obj: Shown | None = None) -> tuple[str, ...]:
        return (*self.readonly_fields, *(self.permanent_fields if obj else ()))

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> forms.Field | None:
        """Use plain widgets, because the admin's own bring pop-ups and jQuery."""
        field: forms.Field | None = db_field.formfield(**kwargs)
        return field

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if request.method != "POST":
            return super().changeform_view(request, object_id, form_url, extra_context)
        problems: list[str] = []
        try:
            restore_typed_secrets(request)
            if "try" in request.POST:
                self._try(request, object_id)
            elif "change" not in self.stock_pages:
                return super().changeform_view(request, object_id, form_url, extra_context)
            else:
                # Under the lock, nobody changes the object, or takes a new one's name, between the check and the save.
                with self.before_lock(request, object_id), audited():
                    if object_id:
                        self._refuse_if_stale(request, object_id)
                    return super().changeform_view(request, object_id, form_url, extra_context)
        except Refusal as refusal:
            problems = refusal.problems
        request.META[_NOT_SAVED] = problems
        return super().changeform_view(request, object_id, form_url, extra_context)

    def _form_class(self, request: HttpRequest, saved: Shown | None) -> type[forms.ModelForm[Shown]]:
        fields = flatten_fieldsets(self.get_fieldsets(request, saved))
        return self.get_form(request, saved, change=bool(saved), fields=fields)

    def _values_of(self, instance: Shown, form: forms.BaseForm) -> dict[str, Any]:
        return {name: getattr(instance, name) for name in self.permanent_fields} | form.cleaned_data

    def _try(self, request: HttpRequest, object_id: str | None) -> None:
        saved = self.get_object(request, object_id) if object_id else None
        if not self.has_change_permission(request, saved) or (object_id and not saved):
            return
        form = self._form_class(request, saved)(request.POST, request.FILES, instance=saved)
        if form.is_valid():
            with validating():
                messages.success(request, self.try_out(actor_of(request), self._values_of(form.instance, form)))

    def _refuse_if_stale(self, request: HttpRequest, object_id: str) -> None:
        saved = self.get_object(request, object_id)
        if saved and self.has_change_permission(request, saved):
            drawn = self._form_class(request, saved)(instance=saved)
            FormGuard(drawn, unshown=self.unshown(saved)).refuse_if_stale(request, saved)

    def get_form(
        self, request: HttpRequest, obj: Shown | None = None, change: bool = False, **kwargs: Any
    ) -> type[forms.ModelForm[Shown]]:
        form = super().get_form(request, obj, change, **kwargs)
        if _NOT_SAVED not in request.META:
            return form

        def refuse(bound: forms.BaseForm) -> bool:
            for problem in request.META[_NOT_SAVED]:
                bound.add_error(None, problem)
            return False

        return type(form.__name__, (form,), {"is_valid": refuse})

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        form = context["adminform"].form
        keep_typed_secrets(request, form)
        for name in form.files.keys() & form.fields.keys():
            form.add_error(name, "Choose the file again: a page cannot keep it.")
        if instance := kwargs.get("obj"):
            saved = self.get_queryset(request).get(pk=instance.pk)  # a refused form has changed `instance`
            context |= {"title": str(saved), "saved": saved, **self.panel(request, saved)}
            if form.is_bound:
                context[FINGERPRINT] = form.data.get(FINGERPRINT)
            elif self.has_change_permission(request, saved):
                context[FINGERPRINT] = FormGuard(form, unshown=self.unshown(instance)).fingerprint
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Shown, form: Any, change: bool) -> None:
        with validating():
            obj.pk = self.save(actor_of(request), self._values_of(obj, form)).pk

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """The service has saved everything."""

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        *deleted, protected = super().get_deleted_objects(objs, request)
        return *deleted, [*protected, *(capfirst(name) for instance in objs for name in dependants_of(instance))]

    def delete_model(self, request: HttpRequest, obj: Shown) -> None:
        self.delete(actor_of(request), obj)

    def response_add(self, request: HttpRequest, obj: Shown, post_url_continue: str | None = None) -> HttpResponse:
        return self.response_change(request, obj)

    def response_change(self, request: HttpRequest, obj: Shown) -> HttpResponse:
        messages.success(request, f"Saved {obj}.")
        return redirect(url_of(obj))

    def _log_nothing(self, *args: Any, **kwargs: Any) -> Any:
        """The audit trail takes the place of the admin's own log."""

    log_addition = log_change = log_deletions = _log_nothing
