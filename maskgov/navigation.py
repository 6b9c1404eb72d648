"""Gives every page its menu, and says what its user may do."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from governance.roles import Permission, may

_MENU = [
    ("My jobs", "runs_run_mine", Permission.REQUEST_RUN),
    ("My copies", "my_copies", Permission.FETCH_COPY),
    ("Runs", "runs_run_changelist", Permission.VIEW_RUNS),
    ("Standing approvals", "runs_standingapproval_changelist", Permission.VIEW_RUNS),
    ("Copies", "runs_copy_changelist", Permission.VIEW_RUNS),
    ("Jobs", "runs_job_changelist", Permission.VIEW_SETUP),
    ("Pipelines", "runs_pipeline_changelist", Permission.VIEW_SETUP),
    ("Tasks", "runs_task_changelist", Permission.VIEW_SETUP),
    ("Rulesets", "rules_ruleset_changelist", Permission.VIEW_SETUP),
    ("Templates", "rules_inspectiontemplate_changelist", Permission.VIEW_SETUP),
    ("Dictionaries", "rules_dictionary_changelist", Permission.VIEW_SETUP),
    ("Connections", "connections_connection_changelist", Permission.VIEW_SETUP),
    ("Notifications", "runs_webhook_changelist", Permission.VIEW_SETUP),
    ("Audit trail", "governance_auditevent_changelist", Permission.VIEW_AUDIT),
    ("Reports", "reports", Permission.VIEW_AUDIT),
    ("Users", "governance_user_changelist", Permission.MANAGE_USERS),
    ("Masking keys", "rules_maskingkey_changelist", Permission.MANAGE_KEYS),
]


def frame(request: HttpRequest) -> dict[str, Any]:
    if not hasattr(request, "user"):
        return {}
    links = [(label, reverse(f"admin:{page}")) for label, page, needed in _MENU if may(request.user, needed)]
    current = max((url for _, url in links if request.path.startswith(url)), key=len, default=None)
    return {
        "navigation": [(label, url, url == current) for label, url in links],
        "may": {permission.name.lower(): may(request.user, permission) for permission in Permission},
    }
