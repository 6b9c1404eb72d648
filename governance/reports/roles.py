"""Reports who holds which role."""

from collections.abc import Iterator

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount

from governance.audit.chain import in_order
from governance.models import AuditEvent, User
from governance.reports.filters import Choice, ReportFilter, end_of, start_of
from governance.reports.report import Report, Row
from governance.roles import Role


class RolesFilter(ReportFilter):
    source = None  # type: ignore[assignment]  # a role holds for every source
    role = Choice(dict(Role.choices))


def _way_in(user: User, *, signs_on: bool, has_code: bool) -> str:
    ways = {"password": user.has_usable_password(), "single sign-on": signs_on}
    words = " or ".join(way for way, is_open in ways.items() if is_open)
    if not words:
        return "nothing: has no password"
    return f"{words} and code" if has_code else words


def _rows(form: RolesFilter) -> Iterator[Row]:
    """Yield a row for each stretch of time in which an active user held a role, from the audit trail."""
    users = {f"user:{user.username}": user for user in User.objects.filter(form.equal("user", "username"))}
    with_codes = set(Authenticator.objects.values_list("user", flat=True))
    signing_on = set(SocialAccount.objects.values_list("user", flat=True))
    held: dict[tuple[str, str], AuditEvent] = {}
    stretches: list[tuple[str, str, AuditEvent, AuditEvent | None]] = []
    for event in in_order(AuditEvent.objects.filter(action__in=["user.created", "user.changed"])):
        after = event.details["after"]
        for role in Role.values:
            if after["active"] and role in after["roles"]:
                held.setdefault((event.subject, role), event)
            elif given := held.pop((event.subject, role), None):
                stretches.append((event.subject, role, given, event))
    stretches += [(subject, role, given, None) for (subject, role), given in held.items()]
    since = form.given.get("since")
    until = form.given.get("until")
    for subject, role, given, ended in sorted(stretches, key=lambda stretch: stretch[:2]):
        in_period = (not until or given.at < end_of(until)) and (
            not ended or (ended.at >= start_of(since) if since else bool(until))
        )
        user = users.get(subject)
        if in_period and user and form.given.get("role", role) == role:
            way_in = _way_in(user, signs_on=user.pk in signing_on, has_code=user.pk in with_codes)
            by = given.actor or ("the sign-on provider" if given.door == "admin" else "the server's shell")
            yield (
                user.username,
                user.full_name,
                role,
                given.at,
                by,
                ended.at if ended else None,
                way_in,
                user.last_login,
            )


ROLES = Report(
    name="roles",
    title="Who holds which role",
    description="Those who hold a role now. With dates, everyone who held one at any time between them.",
    columns={
        "User": 12,
        "Name": 14,
        "Role": 9,
        "Since": 17,
        "Given by": 13,
        "Until": 17,
        "Logs in with": 13,
        "Last log-in": 17,
    },
    filters=RolesFilter,
    rows=_rows,
)
