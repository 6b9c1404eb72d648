"""The ties that connections are waiting for."""

from collections.abc import Iterable

from pydantic import BaseModel, Field

from connections.models import Connection
from connections.opening import address_of
from governance.audit.chain import audited
from governance.errors import Conflict, Refusal
from governance.models import User
from governance.roles import Permission, require
from governance.secrets import ties
from governance.secrets.references import is_reference


class WantedTie(BaseModel, frozen=True, extra="forbid"):
    server: str = Field(description="Who would be sent the secrets.")
    secrets: list[str]


def wanted_ties(connections: Iterable[Connection]) -> dict[Connection, WantedTie]:
    existing = ties.all_ties()
    wanted = {}
    for connection in connections:
        if references := list(filter(is_reference, (connection.user_reference, connection.sealed_password))):
            try:
                server = address_of(connection).server
            except Refusal:  # the operator no longer allows the place, and a test says so
                continue
            if secrets := ties.untied(references, server, existing):
                wanted[connection] = WantedTie(server=server, secrets=secrets)
    return wanted


@audited()
def approve_tie(*, actor: User, connection: Connection, seen: WantedTie) -> None:
    require(actor, Permission.DECIDE_RUN)
    connection.refresh_from_db()
    if not (wanted := wanted_ties([connection]).get(connection)):
        raise Conflict(f"{connection} is not waiting for a tie.")
    if (seen.server, set(seen.secrets)) != (wanted.server, set(wanted.secrets)):
        raise Conflict(f"{connection} now names another host or other secrets than you saw. Look at it again.")
    ties.approve_ties(actor=actor, secrets=wanted.secrets, server=wanted.server, asked_by=connection)
