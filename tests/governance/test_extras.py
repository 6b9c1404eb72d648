"""What needs an extra is refused, with the command that installs it, where the extra is missing."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from governance.errors import Refusal
from governance.extras import EXTRAS, require_extra
from governance.secrets.vault import VaultSecret

ROOT = Path(__file__).parents[2]


def uninstall(monkeypatch, extra):
    for module in EXTRAS[extra].modules:
        monkeypatch.setitem(sys.modules, module, None)


def test_all_installs_every_extra_that_a_refusal_can_name():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert declared["all"] == [f"maskgov[{','.join(sorted(EXTRAS))}]"]
    assert set(declared) == {*EXTRAS, "all", "ner"}
    for name in EXTRAS:
        require_extra(name)


@pytest.mark.parametrize(("extra", "ending"), [("parquet", "parquet"), ("excel", "xlsx")])
def test_a_plan_that_reads_or_writes_a_format_names_its_extra(world, monkeypatch, extra, ending):
    uninstall(monkeypatch, extra)
    rules = {"people.csv": {"id": "keep"}}
    source = world.folder({"people.csv": "id\n1\n"})
    with pytest.raises(Refusal, match=rf"pip install 'maskgov\[{extra}\]'"):
        world.request(world.job(source, world.folder(), rules, target_tables={"people.csv": f"people.{ending}"}))
    source = world.folder({"people.csv": "id\n1\n", f"more.{ending}": "any bytes"})
    with pytest.raises(Refusal, match=rf"pip install 'maskgov\[{extra}\]'"):
        world.request(world.job(source, world.folder(), rules))


def test_a_secret_in_a_vault_names_its_extra(monkeypatch):
    uninstall(monkeypatch, "keyvault")
    with pytest.raises(Refusal, match=r"pip install 'maskgov\[keyvault\]'"):
        VaultSecret("127.0.0.1:1", "password").fetch()


def test_a_command_with_redis_as_its_broker_names_the_extra_without_a_traceback(tmp_path):
    program = "import sys; sys.modules['redis'] = None; from maskgov.cli import main; main()"
    environment = {"MASKGOV_HOME": str(tmp_path), "CELERY_BROKER_URL": "redis://127.0.0.1:1/0"}
    ended = subprocess.run(
        [sys.executable, "-c", program, "verify_audit"], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert ended.returncode == 1
    assert ended.stderr.startswith("Redis as the broker needs an extra that is not installed. Run pip install")


def test_a_job_that_names_one_sheet_hears_of_the_extra(world, monkeypatch):
    uninstall(monkeypatch, "excel")
    source = world.folder({"book.xlsx": "any bytes"})
    rules = {"book.xlsx#People": {"id": "keep"}}
    assert "maskgov[excel]" in world.refusal(source, world.folder(), rules, tables=list(rules))
