"""Tells a MySQL replica's primary. CI has no MySQL, so these servers answer as version 9.6 did."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from connections.stores.sql.mysql.replicas import mysql_may_be_replica, mysql_replicates
from governance.errors import Refusal

STATUS, SCHEMA = "SHOW REPLICA STATUS", "performance_schema"
OURS, THEIRS = "3e11fa47-71ca-11e1-9e33-c80aa9429562", "8a94f357-aab4-11df-86ab-c80aa9429562"


class Answering:
    """Gives the rows of the first phrase that a query has, and denies any other query."""

    def __init__(self, answers, *, is_read_only=False):
        self._answers = answers
        self.is_read_only = lambda: is_read_only

    def explaining(self, doing):
        return nullcontext()

    def rows(self, query):
        for phrase, rows in self._answers.items():
            if phrase in query:
                return rows
        raise Refusal("A privilege is missing.")

    def value(self, query, **values):
        return self.rows(query)[0][0]


def source(answers=None, *, applied="", mode="OFF", stops=0, waited=None, is_read_only=False):
    usual = {
        "gtid_executed, @@log_bin_basename": [(OURS, applied, "/data/binlog")],
        "wsrep_cluster_size": [],
        "gtid_executed": [(2, applied, mode)],
        "server_uuid": [("ours",)],
        "Com_replica_stop": [("Com_replica_stop", str(stops))],
        "SOURCE_POS_WAIT": [(waited,)],
    }
    return Answering(usual | (answers or {}), is_read_only=is_read_only)


def target(answers=None, *, server=1, logs="/data/binlog"):
    return Answering({"log_bin_basename": [("theirs", server, logs)]} | (answers or {}))


@pytest.mark.parametrize(
    ("replica", "primary"),
    [
        (source(applied="theirs:1-9", mode="ON"), target()),
        (source({STATUS: [SimpleNamespace(Source_UUID="theirs")]}), target()),
        (source({SCHEMA: [("theirs",)]}), target()),
        (source(), target({"SHOW REPLICAS": [(2, "", 3306, 1, "ours")]})),
    ],
    ids=["GTIDs", "its status", "the Performance Schema", "the target's replicas"],
)
def test_the_primary_is_recognised(replica, primary):
    assert mysql_replicates(replica, primary)


@pytest.mark.parametrize(
    "replica",
    [source(is_read_only=True), source(waited=0), source(stops=1), source(waited=0, applied="old:1-9")],
    ids=["read-only", "applying a log", "stopped", "with GTIDs turned off"],
)
def test_a_replica_that_hides_its_primary_is_refused_with_the_grant(replica):
    with pytest.raises(Refusal, match="Grant the source's user REPLICATION CLIENT"):
        mysql_replicates(replica, target())


@pytest.mark.parametrize(
    ("server", "other"),
    [
        (source(), target()),
        (source({STATUS: []}, is_read_only=True), target()),
        (source({SCHEMA: [("third",)]}, waited=0), target()),
        (source(applied="third:1-9", mode="ON", waited=0, is_read_only=True), target()),
        (source(waited=0), target(logs=None)),
        (source(waited=0), target(server=2)),
    ],
    ids=["no replica", "only read-only", "another's replica", "another's by GTIDs", "no log", "the same id"],
)
def test_another_server_may_be_the_target(server, other):
    assert not mysql_replicates(server, other)


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        (source(), False),
        (source(applied=f"{OURS}:1-9", mode="ON"), False),
        (source({STATUS: []}, stops=1), False),
        (source(applied=f"{OURS}:1-9,\n{THEIRS}:1-4"), True),
        (source({STATUS: [SimpleNamespace(Source_UUID="")]}), True),
        (source({"wsrep_cluster_size": [("wsrep_cluster_size", "3")]}), True),
        (source(is_read_only=True), True),
        (source(waited=0), True),
        (source(stops=1), True),
    ],
    ids=["plain", "its own GTIDs", "reset", "others' GTIDs", "never started", "Galera", "read-only", "live", "stopped"],
)
def test_the_signs_of_a_replica(server, expected):
    assert mysql_may_be_replica(server) is expected
