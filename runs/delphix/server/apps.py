from django.apps import AppConfig


class ServerConfig(AppConfig):
    name, label = "runs.delphix.server", "delphix_serving"
