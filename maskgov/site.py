"""Provides the admin site, with maskgov's own home page, log-in and reports."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.views import PasswordChangeView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, path, reverse

from governance.audit.chain import audited, record
from governance.signin.forms import PasswordChangeForm
from governance.web.shortcuts import actor_of
from maskgov.dashboard.home import home_of


class AdminSite(admin.AdminSite):
    site_header = site_title = "maskgov"
    enable_nav_sidebar = final_catch_all_view = False

    def get_urls(self) -> list[URLPattern | URLResolver]:
        # Importing an app's admin registers its models with this site, which must exist by then.
        from maskgov import reports
        from runs.admin import my_copies
        from runs.admin.preview_page import preview_page

        unused = ("app_list", "autocomplete", "jsi18n", "view_on_site")
        return [
            path("preview/", self.admin_view(preview_page), name="preview"),
            path("my-copies/", self.admin_view(my_copies.page), name="my_copies"),
            path("my-copies/download/", self.admin_view(my_copies.download_copy), name="my_copies_download"),
            path("my-copies/fresh/", self.admin_view(my_copies.fresh), name="my_copies_fresh"),
            path("my-copies/destroyed/", self.admin_view(my_copies.destroyed), name="my_copies_destroyed"),
            path("reports/", self.admin_view(reports.index), name="reports"),
            path("reports/<slug:name>/", self.admin_view(reports.show), name="report"),
            *(url for url in super().get_urls() if getattr(url, "name", None) not in unused),
        ]

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        return []

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        if actor_of(request).is_only_recipient:
            return redirect("admin:my_copies")
        return TemplateResponse(request, "admin/index.html", {"title": "Home", **home_of(actor_of(request))})

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        """Redirect to allauth's log-in, since the admin's own form would bypass the lock-out and the second factor."""
        return redirect(reverse("account_login", query=request.GET))

    def password_change(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        with audited():
            done = reverse("admin:password_change_done")
            response = PasswordChangeView.as_view(form_class=PasswordChangeForm, success_url=done)(request)
            if response.status_code == 302:
                record("user.password_changed", actor=actor_of(request), subject=actor_of(request))
        return response
