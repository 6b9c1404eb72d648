"""Routes every page and API call."""

from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView
from rest_framework.routers import SimpleRouter
from rest_framework.viewsets import ViewSetMixin

from connections.api import Ties
from governance import api as governance
from maskgov import api, failures, probes
from rules.api import dictionaries, inventory, keys, rulesets, templates
from runs.api import copies, jobs, my_copies, runs, tasks

resources: dict[str, type[ViewSetMixin]] = {
    "connections": inventory.Connections,
    "ties": Ties,
    "rulesets": rulesets.Rulesets,
    "dictionaries": dictionaries.Dictionaries,
    "templates": templates.Templates,
    "keys": keys.MaskingKeys,
    "jobs": jobs.Jobs,
    "pipelines": jobs.Pipelines,
    "tasks": tasks.Tasks,
    "webhooks": tasks.Webhooks,
    "runs": runs.Runs,
    "plans": runs.Plans,
    "decisions": runs.Decisions,
    "standing-approvals": runs.StandingApprovals,
    "copies": copies.Copies,
    "my-copies": my_copies.MyCopies,
    "pulls": my_copies.Pulls,
    "audit/events": governance.Events,
    "audit": governance.Audit,
    "users": governance.Users,
    "tokens": governance.Tokens,
}
router = SimpleRouter(use_regex_path=False)
for prefix, resource in resources.items():
    router.register(prefix, resource, basename=prefix)

api_v1 = [
    path("policy/", api.Policy.as_view()),
    path("redact/", templates.Redact.as_view()),
    path("preview/", runs.Previews.as_view()),
    path("reports/<slug:name>/", api.Reports.as_view()),
    path("metrics/", api.Metrics.as_view()),
    path("schema/", api.SchemaView.as_view(), name="schema"),
    *router.urls,
]

handler500 = failures.server_error
urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("accounts/", include("governance.signin.urls")),
    path("admin/", admin.site.urls),
    path("api/v1/", include(api_v1)),
    path("api/docs/", api.docs, name="api_docs"),
    path("", include("runs.delphix.server.urls")),
    path("healthz", probes.health),
    path("readyz", probes.readiness),
]
