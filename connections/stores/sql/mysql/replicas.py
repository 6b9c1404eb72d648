"""Tells whether one server replicates another, and whether it may replicate any."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from connections.stores.sql.server_session import ServerSession
from governance.errors import Refusal, TransientRefusal

_GTID = re.compile(r"(\d+)-(\d+)-(\d+)")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_STOPS = ("Com_replica_stop", "Com_slave_stop")
_SETUPS = ("Com_replica_start", "Com_slave_start", "Com_change_replication_source", "Com_change_master")
_USUAL_LOGS = ("binlog", "mysql-bin", "mysql-bin-changelog", "mariadb-bin")


def passes_changes_on(server: ServerSession) -> bool:
    return bool(server.value("SELECT @@log_bin")) or _is_galera_node(server)


def mariadb_may_be_replica(server: ServerSession) -> bool:
    """Look for the signs that any user may see, unless the user may ask for the primaries."""
    if server.is_read_only() or server.value("SELECT @@global.gtid_slave_pos") or _is_galera_node(server):
        return True
    primaries = _if_allowed(server, "SHOW ALL SLAVES STATUS")
    if primaries is not None:
        return bool(primaries)
    # A MySQL primary leaves no GTID. The heartbeat has a period from when a primary is set, even if it is not followed.
    return _any_status(server, "Slaves_running", "Slave_heartbeat_period")


def mysql_may_be_replica(server: ServerSession) -> bool:
    """Look for the signs that any user may see, unless the user may ask for the primaries."""
    [(uuid, applied, logs)] = server.rows("SELECT @@server_uuid, @@global.gtid_executed, @@log_bin_basename")
    if server.is_read_only() or set(_UUID.findall(applied)) - {uuid} or _is_galera_node(server):
        return True
    primaries = _primaries_of(server)
    if primaries is not None:
        return bool(primaries)
    if _any_status(server, *_STOPS, *_SETUPS):
        return True
    return any(_applies_log(server, name) for name in (*_USUAL_LOGS, _file_name(logs or "")) if name)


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
    primaries = _primaries_of(replica)
    if primaries is not None:
        return uuid in primaries
    if replica.value("SELECT @@server_uuid") in (row[-1] for row in _if_allowed(other, "SHOW REPLICAS") or ()):
        return True
    # A server without a log has no replicas, and a replica skips whatever has its own id.
    if not logs or server == own_server or (applied and mode == "ON"):
        return False
    if replica.is_read_only() or _any_status(replica, *_STOPS) or _applies_log(replica, _file_name(logs)):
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
    """Return the UUIDs of the replica's primaries, or None if the user may not see them."""
    for query, column in (("SHOW REPLICA STATUS", "Source_UUID"), ("SHOW SLAVE STATUS", "Master_UUID")):
        channels = _if_allowed(replica, query)
        if channels is not None:
            return {getattr(channel, column) for channel in channels}
    # With the Performance Schema off, no rows need not mean no primary.
    channels = _if_allowed(replica, "SELECT source_uuid FROM performance_schema.replication_connection_status")
    return {uuid for (uuid,) in channels} if channels else None


def _any_status(server: ServerSession, *names: str) -> bool:
    """Tell whether any of these status variables is above zero."""
    listed = ", ".join(f"'{name}'" for name in names)
    found = server.rows(f"SHOW GLOBAL STATUS WHERE variable_name IN ({listed})")
    return any(float(number or 0) for _, number in found)


def _is_galera_node(server: ServerSession) -> bool:
    """Each node of such a cluster applies the others' changes, even without a binary log."""
    return _any_status(server, "wsrep_cluster_size")


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _applies_log(replica: ServerSession, name: str) -> bool:
    """Any user may wait for a place in the primary's log. The answer is NULL unless a log of that name is applied."""
    for function in ("SOURCE_POS_WAIT", "MASTER_POS_WAIT"):
        with suppress(Refusal), replica.explaining("Asking about replication"):
            return replica.value(f"SELECT {function}(:start, 4, 1)", start=f"{name}.000001") is not None
    return True  # it fails on a replica of several servers
