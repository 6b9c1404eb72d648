"""Shows the page that lists what a change would remove or weaken, and asks for confirmation."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from rules.rulesets.confirmation import Unconfirmed


def confirmed_in(request: HttpRequest) -> str:
    return request.POST.get("confirmed", "")


def confirming(
    request: HttpRequest,
    change: Callable[[], HttpResponse],
    *,
    back: str,
    button: str,
    instead: tuple[str, str] | None = None,
) -> HttpResponse:
    """Make the change, or offer to post the same form again. `instead` is the name and label of a second button."""
    try:
        return change()
    except Unconfirmed as unconfirmed:
        posted = [
            (name, value)
            for name, values in request.POST.lists()
            for value in values
            if name not in ("confirmed", "csrfmiddlewaretoken")
        ]
        context = {
            "title": "Check the changes",
            "unconfirmed": unconfirmed,
            "posted": posted,
            "back": back,
            "button": button,
            "instead": instead,
        }
        return TemplateResponse(request, "admin/rules/ruleset/confirm.html", context)
