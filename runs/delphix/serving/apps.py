from django.apps import AppConfig


class ServingConfig(AppConfig):
    name, label = "runs.delphix.serving", "delphix_serving"
