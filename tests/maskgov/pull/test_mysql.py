import pytest

from maskgov.client.pull.destinations.mysql import server
from tests.support.mariadb import MariaDatabase
from tests.support.servers import PASSWORD, wait_for
from tests.support.world import kept

SHOP = r"""
CREATE TABLE person (id int AUTO_INCREMENT PRIMARY KEY, email varchar(80), boss int,
    FOREIGN KEY (boss) REFERENCES person (id));
CREATE TABLE `a ``note` (person int, body text,
    CONSTRAINT author FOREIGN KEY (person) REFERENCES person (id) ON DELETE CASCADE,
    CONSTRAINT filled CHECK (body <> ''));
INSERT INTO person VALUES (1, 'ida.quill@northmail.org', 1);
INSERT INTO `a ``note` VALUES (1, '100%;\nINSERT INTO person');
CREATE VIEW notes AS SELECT person, body FROM `a ``note`;
CREATE FUNCTION one() RETURNS int DETERMINISTIC BEGIN DECLARE n int DEFAULT 1;
RETURN n; END;
CREATE TRIGGER lower_email BEFORE INSERT ON person FOR EACH ROW SET NEW.email = LOWER(NEW.email);
"""
RULES = {"person": kept("id", "boss", email="email"), "a `note": kept("person", "body")}
WAITING = "SELECT 1 FROM information_schema.processlist WHERE state = 'Waiting for table metadata lock'"


def without_mark(database):
    return database.dump("--skip-routines") + str(database.rows("SELECT one()"))


@pytest.fixture
def shop(laptop, mariadb):
    source = mariadb.database(SHOP)
    laptop.offer(source, RULES)
    return source


def test_a_copy_is_pulled_replaced_and_destroyed_by_a_user_with_rights_to_one_database(laptop, mariadb, shop):
    own = mariadb.target()
    empty = own.dump()
    laptop.pull(own)
    first = without_mark(own)
    assert own.rows("SELECT * FROM notes") == shop.rows("SELECT * FROM notes")
    assert own.column("SHOW TABLES") == shop.column("SHOW TABLES")
    for table in ("person", "`a ``note`"):
        assert own.rows(f"SHOW CREATE TABLE {table}") == shop.rows(f"SHOW CREATE TABLE {table}")
    own.run("CREATE TABLE migrated (id int); DELETE FROM `a ``note`")
    laptop.pull(own)
    assert without_mark(own) == first
    assert "Emptied" in laptop.pull(own, "--destroy")
    assert own.dump() == empty
    assert laptop.register() == ["replaced", "destroyed"]


def test_a_missing_database_is_created_and_no_other_is_touched(laptop, mariadb, shop):
    missing = MariaDatabase(mariadb.port, f"{shop.name}_dev")
    assert "needs all privileges" in laptop.refusal(missing.seen_by("loader"))
    mariadb.main.run(f"GRANT ALL ON {missing.name}.* TO loader")
    url = f"mariadb://loader:{PASSWORD}@localhost/{missing.name}?socket={mariadb.folder}/socket"
    laptop.pull(url)
    clone = mariadb.database("CREATE TABLE precious (id int)")
    clone.run(missing.rows("SHOW CREATE PROCEDURE _maskgov_pull")[0][2])
    for other in (clone, shop):
        before = other.dump()
        assert "pull did not fill" in laptop.refusal(other)
        assert "nothing was destroyed" in laptop.refusal(other, "--destroy")
        assert other.dump() == before
    assert "Dropped" in laptop.pull(url, "--destroy")
    assert missing.name not in mariadb.main.column("SHOW DATABASES")
    assert laptop.register() == ["destroyed"]


def test_a_definition_that_the_server_refuses_brings_the_earlier_copy_back(laptop, mariadb, shop):
    own = mariadb.target()
    laptop.pull(own)
    own.run("DROP FUNCTION one; DROP TRIGGER lower_email; CREATE PROCEDURE mine() DO 1; DELETE FROM `a ``note`")
    before = own.dump()
    mariadb.main.run("SET GLOBAL log_bin_trust_function_creators = 0")
    try:
        assert "log_bin_trust_function_creators = 1" in laptop.refusal(own)
    finally:
        mariadb.main.run("SET GLOBAL log_bin_trust_function_creators = 1")
    assert own.dump() == before
    assert laptop.register() == ["held", "destroyed"]


def test_a_pull_that_is_killed_while_it_swaps_still_leaves_a_whole_copy(laptop, mariadb, shop):
    own = mariadb.target()
    laptop.pull(own)
    whole = without_mark(own)
    own.run("DELETE FROM `a ``note`")
    with own.connect() as application:
        application.query("BEGIN")
        application.query("SELECT * FROM person")
        with laptop.start(own) as pull:
            wait_for(lambda: mariadb.main.rows(WAITING))
            pull.kill()
    wait_for(lambda: not mariadb.main.rows("SELECT 1 FROM information_schema.processlist WHERE user = 'loader'"))
    assert without_mark(own) == whole
    laptop.pull(own, "--destroy")
    assert laptop.register() == ["replaced", "destroyed"]


def test_what_a_pull_left_hidden_is_cleared_by_the_next(laptop, mariadb, shop):
    own = mariadb.target(f"CREATE TABLE {server.STAGED}0 (id int)")
    laptop.pull(own)
    assert own.column("SHOW TABLES") == shop.column("SHOW TABLES")
