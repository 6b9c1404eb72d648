"""Serves the pages of webhooks and their deliveries."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from governance.models import User
from governance.roles import Permission
from governance.web.forms import ListField
from governance.web.pages import ServiceAdmin, page_of, reporting, url_of
from governance.web.shortcuts import actor_of
from runs.models import Delivery, Webhook
from runs.models.notifications import Event, Format
from runs.notifications import outbox, webhooks


def _secret(label: str, about: str) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(
        label=label,
        widget=widget,
        required=False,
        help_text=f"{about} It is never shown again; leave it empty to keep it.",
    )


class WebhookForm(forms.ModelForm[Webhook]):
    url = _secret("Address", "On a host that the operator allows. A Slack or Teams address works.")
    secret = _secret("Secret", "Signs each message. Slack and Teams need none.")
    format = forms.ChoiceField(choices=[("", "As the host suggests"), *Format.choices], required=False)
    events = forms.MultipleChoiceField(
        choices=Event.choices, widget=forms.CheckboxSelectMultiple, required=False, help_text="With none ticked, all."
    )
    jobs = ListField(required=False, help_text="Jobs or pipelines, with commas between. Empty for all.")


@admin.register(Webhook)
class WebhookAdmin(ServiceAdmin[Webhook]):
    view_permission = Permission.VIEW_SETUP
    change_permission = Permission.EDIT_SETUP
    introduction = "A webhook is told when a run needs approval, is decided or ends. People are told by e-mail."
    form = WebhookForm
    readonly_fields = ["host"]
    list_display = ["name", "host", "format"]

    def get_fields(self, request: HttpRequest, obj: Webhook | None = None) -> list[Any]:
        fields = ["name"]
        if obj:
            fields.append("host")
        if self.has_add_permission(request):
            fields += ["url", "secret"]
        return [*fields, "format", "events", "jobs"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/test/", self.test, methods="POST"),
            self.route("deliveries/", self.deliveries),
            *super().get_urls(),
        ]

    def before_lock(self, request: HttpRequest, object_id: str | None) -> AbstractContextManager[None]:
        if not self.has_change_permission(request):
            return nullcontext()
        saved = self.get_object(request, object_id) if object_id else None
        entry = {"name": saved.name if saved else "", "url": request.POST.get("url")}
        return webhooks.addresses_fetched(actor_of(request), [entry])

    def save(self, actor: User, values: dict[str, Any]) -> Webhook:
        spec = webhooks.WebhookSpec(**{name: value for name, value in values.items() if value})
        return webhooks.save_webhook(actor=actor, spec=spec)[0]

    def unshown(self, instance: Webhook) -> dict[str, Any]:
        return {"url": instance.sealed_url, "secret": instance.sealed_secret}

    def delete(self, actor: User, instance: Webhook) -> None:
        webhooks.delete_webhook(actor=actor, webhook=instance)

    def panel(self, request: HttpRequest, instance: Webhook) -> dict[str, Any]:
        return {"unknown_jobs": list(webhooks.unknown_jobs(instance.jobs))}

    def test(self, request: HttpRequest, webhook: Webhook) -> HttpResponse:
        with reporting(request):
            outbox.send_test(actor=actor_of(request), webhook=webhook)
            messages.success(request, f"{webhook.host} took the test message.")
        return redirect(url_of(webhook))

    def deliveries(self, request: HttpRequest) -> HttpResponse:
        page = page_of(request, Delivery.objects.select_related("user", "webhook"), 50)
        return self.render(
            request,
            "admin/runs/webhook/deliveries.html",
            title="Deliveries",
            page=page,
            has_mail=bool(settings.MASKGOV_EMAIL_URL),
        )
