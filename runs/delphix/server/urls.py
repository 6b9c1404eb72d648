"""Routes the calls of Delphix's API to their views."""

from django.urls import include, path, re_path

from runs.delphix.server import views

calls = [
    path("login", views.LogIn.as_view()),
    path("logout", views.LogOut.as_view()),
    path("applications", views.Applications.as_view()),
    path("masking-jobs", views.MaskingJobs.as_view()),
    path("masking-jobs/<int:pk>", views.MaskingJobs.as_view()),
    path("executions", views.Executions.as_view()),
    path("executions/<int:pk>", views.Execution.as_view()),
    path("executions/<int:pk>/cancel", views.Cancel.as_view()),
    path("execution-components", views.Components.as_view()),
    re_path("", views.Unknown.as_view()),
]
urlpatterns = [re_path(r"^masking/api/(?:v5\.\d+\.\d+/)?", include(calls))]
