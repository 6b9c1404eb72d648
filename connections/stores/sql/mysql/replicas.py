"""Tells whether one server replicates another."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from connections.stores.sql.server_session import ServerSession
from governance.errors import Refusal, TransientRefusal

_GTID = re.compile(r"(\d+)-(\d+)-(\d+)")


def mariadb_replicates(replica: ServerSession, other: ServerSession) -> bool:
    [(server, state)] = other.rows("SELECT @@global.server_id, @@global.gtid_binlog_state")
    written = {(domain, origin): int(number) for domain, origin, number in _GTID.findall(state)}
    return any(
        int(origin) == server and written.get((domain, origin), -1) >= int(number)
        for domain, origin, number in _GTID.findall(replica.value("SELECT @@global.gtid_slave_pos"))
    )


def mysql_replicates(replica: ServerSession, other: ServerSession) -> bool:
    """Raise a refusal if the users' privileges cannot show it, and there are signs of it."""
    [(uuid, server, logs)] = other.rows("SELECT @@server_uuid, @@server_id, @@log_bin_basename")
    [(own_server, applied, mode)] = replica.rows("SELECT @@server_id, @@global.gtid_executed, @@gtid_mode")
    if uuid in applied:
        return True
    if (primaries := _primaries_of(replica)) is not None:
        return uuid in primaries
    if replica.value("SELECT @@server_uuid") in (row[-1] for row in _if_allowed(other, "SHOW REPLICAS") or ()):
        return True
    # A server without a log has no replicas, and a replica skips whatever has its own id.
    if not logs or server == own_server or (applied and mode == "ON"):
        return False
    if replica.is_read_only() or _was_stopped(replica) or _applies_log(replica, re.split(r"[/\\]", logs)[-1]):
        raise Refusal(
            "The source may be a replica, and the target, which has the same name, may be its primary. "
            "Grant the source's user REPLICATION CLIENT, or give the target database another name."
        )
    return False


def _if_allowed(session: ServerSession, query: str) -> Sequence[Any] | None:
    """Return None if the user lacks the privilege, or the server is too old or too new for the query."""
    try:
        with session.explaining("Asking about replication"):
            return session.rows(query)
    except TransientRefusal:
        raise
    except Refusal:
        return None


def _primaries_of(replica: ServerSession) -> set[str] | None:
    """Return their UUIDs, or None if the user may not see them."""
    for query, column in (("SHOW REPLICA STATUS", "Source_UUID"), ("SHOW SLAVE STATUS", "Master_UUID")):
        if (channels := _if_allowed(replica, query)) is not None:
            return {getattr(channel, column) for channel in channels}
    # With the Performance Schema off, no rows need not mean no primary.
    channels = _if_allowed(replica, "SELECT source_uuid FROM performance_schema.replication_connection_status")
    return {uuid for (uuid,) in channels} if channels else None


def _was_stopped(replica: ServerSession) -> bool:
    counts = replica.rows("SHOW GLOBAL STATUS WHERE variable_name IN ('Com_replica_stop', 'Com_slave_stop')")
    return any(int(count) for _, count in counts)


def _applies_log(replica: ServerSession, name: str) -> bool:
    """Any user may wait for a place in the primary's log. The answer is NULL unless a log of that name is applied."""
    for function in ("SOURCE_POS_WAIT", "MASTER_POS_WAIT"):
        with suppress(Refusal), replica.explaining("Asking about replication"):
            return replica.value(f"SELECT {function}(:start, 4, 1)", start=f"{name}.000001") is not None
    return True  # it fails on a replica of several servers
