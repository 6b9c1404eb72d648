from django.apps import apps as installed
from django.contrib import admin
from django.contrib.admin import apps


class AdminConfig(apps.AdminConfig):
    default_site = "maskgov.site.AdminSite"

    def ready(self) -> None:
        super().ready()
        admin.site.unregister(installed.get_model("auth.Group"))  # roles take their place
