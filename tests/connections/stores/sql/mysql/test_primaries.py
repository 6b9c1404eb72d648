"""A target that could be the primary of some source keeps what maskgov did not put there."""

import re

import pytest

from tests.support.servers import PASSWORD
from tests.support.world import kept

PEOPLE = """CREATE TABLE person (id int PRIMARY KEY, email varchar(60));
INSERT INTO person VALUES (1, 'ida.quill@northmail.org')"""
RULES = {"person": kept("id", email="email")}
REFUSED = "would change the target's person, which maskgov did not put there"
SIGNS = {
    "applied from further up a chain": "SET GLOBAL gtid_slave_pos = '9-77-1'",
    "never started": "CHANGE MASTER TO master_host = '127.0.0.1', master_port = {port}",
}


@pytest.fixture
def become_replica(mariadb):
    yield lambda sign="applied from further up a chain": mariadb.main.run(SIGNS[sign].format(port=mariadb.port))
    mariadb.main.run("RESET SLAVE ALL; SET GLOBAL gtid_slave_pos = ''; CHANGE MASTER TO master_heartbeat_period = 0")


@pytest.fixture
def source(mariadb):
    return mariadb.database(PEOPLE).seen_by("reader")


@pytest.mark.parametrize(("sign", "load"), list(zip(SIGNS, ["replace", "upsert"], strict=True)))
def test_a_replicas_target_is_changed_only_once_it_is_marked(world, mariadb, source, become_replica, sign, load):
    target = mariadb.target(PEOPLE)
    job = world.job(source, target, RULES, load=load)
    become_replica(sign)

    said = world.refused(job)
    assert REFUSED in said
    target.run(re.search("CREATE TABLE .*;", said)[0])
    world.succeed(job)
    assert "northmail" not in target.dump()


def test_the_primary_of_another_jobs_source_is_refused(world, mariadb, source, become_replica):
    folder = world.folder()
    folder.write("person.csv", "id,email\n1,tom.reed@northmail.org\n")
    rules, names = {"person.csv": RULES["person"]}, {"person.csv": "person"}
    job = world.job(folder, mariadb.target(PEOPLE), rules, load="replace", target_tables=names)
    become_replica()
    world.request(world.job(source, mariadb.target(), RULES))

    assert REFUSED in world.refused(job)


def test_a_grant_shows_that_a_source_is_no_longer_a_replica(world, mariadb, source, become_replica):
    target = mariadb.target(PEOPLE)
    become_replica("never started")
    mariadb.main.run(f"""RESET SLAVE ALL; CREATE USER monitor IDENTIFIED BY '{PASSWORD}';
        GRANT SELECT, SLAVE MONITOR ON *.* TO monitor""")

    world.mask(source.seen_by("monitor"), target, RULES, load="replace")
    assert REFUSED in world.refusal(source, mariadb.target(PEOPLE), RULES, load="replace")


def test_a_run_asks_again_after_its_approval(world, mariadb, source, become_replica):
    target = mariadb.target(PEOPLE)
    run = world.approve(world.request(world.job(source, target, RULES, load="truncate")))
    before = target.dump()
    become_replica()

    assert REFUSED in str(world.perform(run).problems)
    assert target.dump() == before


def test_each_job_may_replace_what_a_run_put_there_and_nothing_else(world, mariadb, source, become_replica):
    target = mariadb.target(PEOPLE)
    become_replica()
    first = world.job(source, target, RULES, load="replace", target_tables={"person": "one"})
    world.succeed(first)
    world.mask(source, target, RULES, target_tables={"person": "two"})
    world.succeed(first)

    assert REFUSED in world.refusal(source, target, RULES, load="replace")


def test_a_job_that_ran_under_an_earlier_release_goes_on_with_its_digest(world, mariadb, source, become_replica):
    source.seen_by("root").run("CREATE VIEW people AS SELECT id FROM person")
    target = mariadb.target()
    job = world.job(source, target, RULES, load="replace")
    first = world.succeed(job)
    target.run("UPDATE maskgov_journal SET steps = JSON_REMOVE(steps, '$.owned')")
    become_replica()

    assert [world.succeed(job).plan_id for _ in range(2)] == [first.plan_id] * 2
