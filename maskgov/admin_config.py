"""Has Django's admin use maskgov's site and pages."""

from importlib import import_module

from django.contrib.admin import apps


class AdminConfig(apps.SimpleAdminConfig):
    default_site = "maskgov.site.AdminSite"

    def ready(self) -> None:
        """Load only maskgov's own pages: those of libraries would change things without an audit event."""
        super().ready()
        for app in ("governance", "connections", "rules", "runs"):
            import_module(f"{app}.admin")
