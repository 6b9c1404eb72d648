"""Tells whether one server replicates another."""

import re
from contextlib import suppress

from connections.stores.sql.server_session import ServerSession
from governance.errors import Refusal

_GTID = re.compile(r"(\d+)-(\d+)-(\d+)")


def mariadb_replicates(replica: ServerSession, other: ServerSession) -> bool:
    [(server, state)] = other.rows("SELECT @@global.server_id, @@global.gtid_binlog_state")
    written = {(domain, origin): int(number) for domain, origin, number in _GTID.findall(state)}
    return any(
        int(origin) == server and written.get((domain, origin), -1) >= int(number)
        for domain, origin, number in _GTID.findall(replica.value("SELECT @@global.gtid_slave_pos"))
    )


def mysql_replicates(replica: ServerSession, other: ServerSession) -> bool:
    uuid = other.value("SELECT @@server_uuid")
    applied = replica.value("SELECT @@global.gtid_executed")
    if uuid in applied:
        return True
    with suppress(Refusal), replica.explaining("Asking for the source's primary"):  # which needs a privilege
        return any(uuid == row.Source_UUID for row in replica.rows("SHOW REPLICA STATUS"))
    if not applied and replica.is_read_only():
        raise Refusal(
            "The source may be a replica, and the target, which has the same name, may be its primary. "
            "Grant the source's user REPLICATION CLIENT, or give the target database another name."
        )
    return False
