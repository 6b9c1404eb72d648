import os
import subprocess
from types import SimpleNamespace

import pytest

from governance.signin.tokens import issue_token
from maskgov.client import COMMANDS
from runs.models import Copy
from tests.support.installation import MANAGE


class Laptop:
    """Dana's machine, from which she pulls the copies of one job."""

    def __init__(self, world, url, folder, capsys):
        self.world, self.url, self.folder, self._capsys = world, url, folder, capsys
        self.dana = world.user("dana", "recipient")

    def offer(self, source, rules, kind="sql.gz", target=None):
        target = target or f"{self.world.folder().url}?format={kind}"
        self.job = self.world.job(source, target, rules, recipients=["dana"], retention_days=7)
        self.run = self.world.perform(self.world.approve(self.world.request(self.job), days=30))
        assert self.run.state == "succeeded", self.run.problems

    def _arguments(self, arguments):
        return [self.job.name, "--url", self.url, *(str(getattr(one, "url", one)) for one in arguments)]

    def attempt(self, *arguments):
        status = COMMANDS["pull"].execute(self._arguments(arguments))
        return SimpleNamespace(status=status, said="".join(self._capsys.readouterr()))

    def pull(self, *arguments):
        done = self.attempt(*arguments)
        assert done.status == 0, done.said
        return done.said

    def refusal(self, *arguments):
        done = self.attempt(*arguments)
        assert done.status == 1, done.said
        return done.said

    def start(self, *arguments):
        return subprocess.Popen([*MANAGE, "pull", *self._arguments(arguments)], env=os.environ)

    def register(self):
        held = Copy.objects.filter(holder=self.dana).order_by("made_at")
        return ["destroyed" if c.destroyed_at else "replaced" if c.replaced_by else "held" for c in held]

    def downloads(self):
        return list(self.folder.rglob("*.download"))


@pytest.fixture
def laptop(world, live_server, tmp_path, monkeypatch, capsys):
    folder = tmp_path / "laptop"
    folder.mkdir()
    laptop = Laptop(world, live_server.url, folder, capsys)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    monkeypatch.setenv("MASKGOV_TOKEN", issue_token(user=laptop.dana, name="test")[1])
    return laptop
