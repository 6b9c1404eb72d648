from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from connections import api as connections
from governance import api as governance
from maskgov import api
from runs import api as runs

api_v1 = [
    path("policy/", api.policy),
    path("connections/<str:name>/test/", connections.test),
    path("connections/<str:name>/discover/", connections.discover),
    path("connections/<str:name>/inventory/", connections.inventory),
    path("jobs/<str:name>/plan/", runs.preview),
    path("jobs/<str:name>/runs/", runs.request_run),
    path("runs/<int:run_id>/", runs.show),
    path("runs/<int:run_id>/plan/", runs.show_plan),
    path("runs/<int:run_id>/approve/", runs.approve),
    path("runs/<int:run_id>/reject/", runs.reject),
    path("runs/<int:run_id>/cancel/", runs.cancel),
    path("audit/export/", governance.export_audit),
]

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    path("api/v1/", include(api_v1)),
    path("healthz", api.health),
]
