import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from maskgov.client import COMMANDS, plan
from tests.support.servers import free_port

SHOP = """
CREATE TABLE person (id integer PRIMARY KEY, email varchar(100) NOT NULL UNIQUE, fax varchar(20), pay integer);
CREATE TABLE sale (id integer PRIMARY KEY, person_id integer, FOREIGN KEY (person_id) REFERENCES person (id));
"""
RULES = {"person": {"id": "key", "email": "email", "fax": "phone", "pay": "noise"}, "sale": {"id": "keep"}}
JOB = {"name": "refresh", "source": "prod", "target": "test", "ruleset": "shop"}
AS_ON_WINDOWS = """
import os, sys
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "resource", "termios", "django"]))
del os.fork, os.O_NOFOLLOW
from maskgov.cli import main
main()
"""


class Checkout:
    def __init__(self, folder, capsys):
        self.database, self.policy, self._capsys = folder / "shop.db", folder / "policy.yaml", capsys
        self.migrate(SHOP)
        self.save()

    def migrate(self, script):
        with closing(sqlite3.connect(self.database)) as database:
            database.executescript(script)

    def save(self, tables=RULES, references=(), **sections):
        ruleset = {"name": "shop", "tables": tables, "references": list(references)}
        self.policy.write_text("# Ours.\n" + yaml.safe_dump({"rulesets": [ruleset], **sections}))

    def plan(self, *options, source=None):
        arguments = [str(self.policy), "--source", source or f"sqlite:///{self.database}", *options]
        try:
            status = COMMANDS["plan"].execute(arguments)
        except SystemExit as exit_:
            status = exit_.code
        return status, "".join(self._capsys.readouterr())


@pytest.fixture
def checkout(tmp_path, capsys):
    return Checkout(tmp_path, capsys)


def test_it_needs_neither_linux_nor_django_and_leaves_nothing_behind(checkout, tmp_path):
    checkout.migrate("PRAGMA journal_mode = WAL; ALTER TABLE person ADD mobile_phone text")
    before = checkout.database.read_bytes()
    places = {"MASKGOV_HOME": str(tmp_path / "home"), "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_WINDOWS, "plan", "policy.yaml", "--source", "shop.db", "--write"],
        cwd=tmp_path,
        env=os.environ | places | {"PYTHONPATH": str(Path(plan.__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "mobile_phone: phone" in checkout.policy.read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["policy.yaml", "shop.db"]
    assert checkout.database.read_bytes() == before


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_migration_fails_the_check_until_its_rules_are_written(server, checkout, request):
    database = request.getfixturevalue(server).database(SHOP)
    schema = "public." if server == "postgres" else ""
    tables = {schema + name: rules for name, rules in RULES.items()}
    checkout.policy.write_text(json.dumps({"rulesets": [{"name": "shop", "tables": tables}]}))
    assert checkout.plan(source=database.url)[0] == 0
    database.run("ALTER TABLE person ADD mobile_phone text; CREATE TABLE note (id int PRIMARY KEY, body text)")
    status, said = checkout.plan(source=database.url)
    assert status == 1
    assert "mobile_phone: phone" in said
    assert f"{schema}note has no rule for id, body" in said
    assert checkout.plan("--write", source=database.url)[0] == 0
    assert checkout.plan(source=database.url)[0] == 0


def test_every_problem_is_named_at_once(checkout):
    person = {"id": "first_name", "email": "nullify", "fax": "fone", "gone": "email", "lost": "keep", "*": "keep"}
    checkout.save(
        {"person": person, "sale": {"id": "keep"}, "old": {"id": "keep"}},
        [{"table": "sale", "columns": "buyer", "parent": "person", "parent_columns": "id"}],
        jobs=[JOB | {"subset": {"start": {"person": "age > 3"}, "whole": "old"}, "column_map": {"sale": {"x": "y"}}}],
    )
    status, said = checkout.plan()
    assert status == 1
    for problem in (
        "person.id cannot take first_name, because its type is",
        "person.email cannot take nullify, because it is NOT NULL",
        "There is no technique fone",
        "There is a rule for person.gone",
        "There is a rule for person.lost",
        "person.*: No rule covers all other columns",
        "There are rules for old",
        "old: null",
        "person has no rule for pay.",
        "sale has no column buyer",
        "person has no column age",
        "The subset's whole names old",
        "column_map names sale.x",
    ):
        assert problem in said


def test_a_server_refuses_a_run_in_the_same_words(checkout, world, api_as):
    checkout.database = world.files / "shop.db"
    checkout.migrate(SHOP)
    connections = [
        {"name": "prod", "role": "source", "url": f"sqlite:///{checkout.database}", "profiles": ["pci_dss"]},
        {"name": "test", "role": "target", "url": f"sqlite:///{world.files}/copy.db"},
    ]
    connections[0]["info_types"] = {"person": {"fax": "CREDIT_CARD_NUMBER"}}
    person = {"id": "key", "email": "first_name", "fax": "keep", "gone": "email"}
    checkout.save(RULES | {"person": person}, connections=connections, jobs=[JOB | {"subset": {"whole": "old"}}])
    client = api_as("engineer")
    assert client.post("/api/v1/policy/", checkout.policy.read_bytes(), "application/yaml").status_code == 200
    refused = client.post("/api/v1/jobs/refresh/plan/", {}, "application/json").json()["problems"]
    assert len(refused) == 5
    assert sorted(line[2:] for line in checkout.plan()[1].splitlines() if line.startswith("- ")) == sorted(refused)


def test_no_text_is_kept_without_a_mark_for_review(checkout):
    free = ["last_words text", "status_info text", "data json", "scan blob", "x varchar(200)", "order_ref text"]
    checkout.migrate("".join(f"ALTER TABLE sale ADD {column};" for column in [*free, "status varchar(9)", "n int"]))
    assert checkout.plan("--write")[0] == 0
    text = checkout.policy.read_text()
    rules = yaml.safe_load(text)["rulesets"][0]["tables"]["sale"]
    assert [name for name, rule in rules.items() if rule == "keep"] == ["id", "status", "n"]
    assert "status: keep  # REVIEW" in text


@pytest.mark.parametrize(
    ("migration", "line"),
    [
        ("ALTER TABLE person RENAME pay TO amount", "amount: noise  # REVIEW"),
        ("ALTER TABLE person RENAME TO member", "pay: noise  # REVIEW"),
        ("ALTER TABLE sale ADD seller_id integer", "seller_id: keep  # REVIEW"),
        ("CREATE TABLE web_session (session_key text, data text)", "web_session: empty"),
    ],
)
def test_a_proposal_minds_the_other_rules(checkout, migration, line):
    checkout.migrate(migration)
    assert line in checkout.plan()[1]


def test_a_kept_column_whose_name_suggests_personal_data_is_pointed_out(checkout):
    for rule, is_noted in [("keep", True), ({"technique": "keep", "reason": "It is our own."}, False)]:
        checkout.save(RULES | {"person": RULES["person"] | {"email": rule}})
        status, said = checkout.plan()
        assert (status, "person.email" in said) == (0, is_noted)


def test_writing_removes_no_rule_and_keeps_a_link_and_a_mode(checkout, tmp_path):
    checkout.migrate("ALTER TABLE person DROP fax; ALTER TABLE sale ADD total int")
    real = checkout.policy.rename(tmp_path / "real.yaml")
    real.chmod(0o640)
    checkout.policy.symlink_to(real)
    before = real.read_text()
    assert checkout.plan("--write")[0] == 1
    assert real.read_text().startswith(before + "      total: keep")
    assert (checkout.policy.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_a_job_is_checked_on_its_own_tables_and_parameters(checkout):
    checkout.migrate("CREATE TABLE extra (n int)")
    any_table = JOB | {"name": "any", "source": "$from", "tables": "$table", "mask_rules": "$more"}
    any_table["subset"] = {"start": {"person": "id = $who"}}
    checkout.save(jobs=[JOB | {"tables": ["p*", "sale"]}, any_table])
    assert checkout.plan("--job", "refresh")[0] == 0
    status, said = checkout.plan()
    assert status == 1
    assert "job any: extra has no rule for n" in said
    assert checkout.plan("--param", "table=person,sale")[0] == 0
    assert checkout.plan("--job", "any", "--param", "more={extra: empty}")[0] == 0
    assert "does not suit its place" in checkout.plan("--param", "who=nobody")[1]


def test_what_only_the_server_has_is_noted_and_what_the_file_has_is_checked(checkout):
    fax = {"technique": "substitute", "dictionary": "faxes"}
    tables = RULES | {"person": RULES["person"] | {"fax": fax}}
    prod = {"name": "prod", "role": "source", "url": "postgresql://a@db.example/b", "password": "env:MASKGOV_SECRET_X"}
    checkout.save(tables, connections=[prod])
    status, said = checkout.plan()
    assert (status, "the dictionary faxes" in said) == (0, True)
    checkout.save(tables, dictionaries=[{"name": "faxes", "columns": ["fax"], "rows": [["1"]]}])
    assert "faxes needs two entries or more" in checkout.plan()[1]


def test_trouble_that_is_not_the_policys_has_another_status(checkout, tmp_path):
    (tmp_path / "unmigrated.db").touch()
    for source in (f"postgresql://me:hunter2@127.0.0.1:{free_port()}/shop", "me:hunter2@host/shop", "absent.db"):
        status, said = checkout.plan(source=source)
        assert (status, "hunter2" in said) == (2, False)
    assert checkout.plan(source=str(tmp_path / "unmigrated.db"))[0] == 2
    assert checkout.plan("--job", "absent")[0] == 2
    checkout.policy.write_text(yaml.safe_dump({"rulesets": [{"name": "shop", "tables": RULES}, {"name": "crm"}]}))
    status, said = checkout.plan()
    assert (status, "--ruleset: shop, crm" in said) == (2, True)
    assert checkout.plan("--ruleset", "shop")[0] == 0
    checkout.policy.write_text(yaml.safe_dump({"jobs": [JOB]}))
    assert checkout.plan()[0] == 2
    checkout.policy.write_text("rulesets: [")
    assert checkout.plan()[0] == 1
    checkout.policy.unlink()
    assert checkout.plan()[0] == 2
