from typing import Any

from django.contrib import admin
from django.contrib.admin.forms import AdminAuthenticationForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, reverse

from governance.api import actor_of
from governance.audit.chain import audited, record
from governance.roles import Permission, may
from maskgov.dashboard import dashboard

_NAVIGATION = [
    ("Runs", "runs_run", Permission.VIEW_RUNS),
    ("Jobs", "runs_job", Permission.VIEW_SETUP),
    ("Rulesets", "rules_ruleset", Permission.VIEW_SETUP),
    ("Connections", "connections_connection", Permission.VIEW_SETUP),
    ("Audit trail", "governance_auditevent", Permission.VIEW_AUDIT),
    ("Users", "governance_user", Permission.MANAGE_USERS),
    ("Masking keys", "rules_maskingkey", Permission.MANAGE_KEYS),
]


class LoginForm(AdminAuthenticationForm):
    error_messages = {**AdminAuthenticationForm.error_messages, "invalid_login": "The user name or password is wrong."}


class AdminSite(admin.AdminSite):
    site_header = site_title = "maskgov"
    login_form = LoginForm
    enable_nav_sidebar = final_catch_all_view = False

    def get_urls(self) -> list[URLPattern | URLResolver]:
        unused = ("app_list", "autocomplete", "jsi18n", "view_on_site")
        return [url for url in super().get_urls() if getattr(url, "name", None) not in unused]

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        return []

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        links = [
            (label, reverse(f"admin:{model}_changelist"))
            for label, model, needed in _NAVIGATION
            if may(request.user, needed)
        ]
        return super().each_context(request) | {
            "navigation": [(label, url, request.path.startswith(url)) for label, url in links],
            "may": {permission.name.lower(): may(request.user, permission) for permission in Permission},
        }

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        return TemplateResponse(
            request, "admin/index.html", self.each_context(request) | {"title": "Home"} | dashboard(actor_of(request))
        )

    def logout(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        response = super().logout(request, extra_context)
        return redirect("admin:login") if response.status_code == 200 else response

    def password_change(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        with audited():
            response: HttpResponse = super().password_change(request, extra_context)
            if response.status_code == 302:
                record("user.password_changed", actor=actor_of(request), subject=actor_of(request))
        return response
