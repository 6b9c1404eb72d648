"""maskgov as its users start it: in processes of its own, with a real worker."""

import copy
import json
import os
import shutil
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support.servers import free_port, wait_for

PASSWORD = "correct-horse-battery"
MANAGE = [sys.executable, str(Path(__file__).parents[2] / "manage.py")]
_HOMES = {}


class Installation:
    def __init__(self, folder, **environment):
        self.folder, self.home, self.files, self.log = folder, folder / "home", folder / "files", folder / "log"
        self.files.mkdir()
        self.port, self.tokens, self.process = free_port(), {}, None
        self.workers, self._settings = [], environment
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [os.environ["MASKGOV_COMMAND"]] if "MASKGOV_COMMAND" in os.environ else MANAGE
        inherited = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
        self.environment = (
            inherited | {"MASKGOV_HOME": str(self.home), "MASKGOV_FILE_ROOTS": str(self.files)} | environment
        )

    def manage(self, *arguments, given=""):
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, cwd=self.folder, input=given, capture_output=True, text=True
        )

    def add_users(self, *roles, options=()):
        """A new home with the same users and settings is made once, and then copied: migrating takes seconds."""
        alike = (roles, tuple(options))
        is_plain = not self.home.exists() and not any(
            name.endswith(("_KEY", "DATABASE_URL")) for name in self._settings
        )
        if is_plain and alike in _HOMES:
            shutil.copytree(_HOMES[alike][0], self.home)
            self.tokens |= _HOMES[alike][1]
            return self
        self._add_users(roles, options)
        if is_plain:
            _HOMES[alike] = shutil.copytree(self.home, self.folder.with_suffix(".home")), dict(self.tokens)
        return self

    def _add_users(self, roles, options):
        for role in roles:
            done = self.manage(
                "adduser", role, f"--role={role}", "--token", "--password-stdin", *options, given=PASSWORD
            )
            assert done.returncode == 0, done.stderr
            self.tokens[role] = done.stdout.split()[-1]

    def launch(self, *arguments):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.command, *arguments],
                env=self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start(self, command="serve", *options):
        self.launch(command, f"--port={self.port}", *options)
        wait_for(self._is_ready)
        return self

    def add_worker(self, *options, **environment):
        """In processes of its own, as on another machine."""
        worker = copy.copy(self)
        worker.log, worker.workers = self.folder / f"worker{len(self.workers)}.log", []
        worker.environment = self.environment | environment
        worker.launch("serve", "--only=worker", *options)
        self.workers.append(worker)
        return worker

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(OSError):
            return self.http("GET", "/healthz")[0] == 200

    def kill(self):
        for worker in self.workers:
            worker.kill()
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def http(self, method, path, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json", **(headers or {})}, method=method
        )
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            content = reply.read()
        return reply.status, json.loads(content) if reply.headers.get_content_type() == "application/json" else content

    def call(self, user, method, path, body=None):
        status, answer = self.http(method, f"/api/v1/{path}", body, {"Authorization": f"Token {self.tokens[user]}"})
        assert status < 300, answer
        return answer

    def request(self, name, source, target, rules, **job):
        ends = {"source": f"{name}-source", "target": f"{name}-target"}
        policy = {
            "connections": [
                {"name": ends[role], "role": role, "url": url} for role, url in (("source", source), ("target", target))
            ],
            "rulesets": [{"name": name, "tables": rules}],
            "jobs": [{"name": name, "ruleset": name, **ends, **job}],
        }
        self.call("engineer", "POST", "policy/", policy)
        return self.call("engineer", "POST", f"jobs/{name}/runs/")

    def approve(self, run):
        return self.call("officer", "POST", f"runs/{run['id']}/approve/", {"plan_digest": run["plan_digest"]})

    def look_at(self, run):
        return self.call("engineer", "GET", f"runs/{run['id']}/")

    def ended(self, run, seconds=90):
        return wait_for(lambda: (now := self.look_at(run))["ended_at"] and now, seconds)

    def everything_stored(self):
        stored = []
        for path in [self.log, *self.home.rglob("*")]:
            with suppress(OSError):
                stored.append(path.read_bytes())
        return b"".join(stored)
