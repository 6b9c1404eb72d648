from importlib import import_module

from django.contrib.admin import apps


class AdminConfig(apps.SimpleAdminConfig):
    default_site = "maskgov.site.AdminSite"

    def ready(self) -> None:
        """Libraries register pages that change things without an audit event, so only our own are loaded."""
        super().ready()
        for app in ("governance", "connections", "rules", "runs"):
            import_module(f"{app}.admin")
