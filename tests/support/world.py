"""The services, driven in the test's own process."""

import csv
import itertools
import json
import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from connections.models import Connection
from governance.errors import Refusal
from governance.models import User
from governance.services import save_user
from maskgov.policy import apply_policy
from rules.discovery.drafts import Advice
from rules.discovery.services import perform_scan, request_scan
from runs.lifecycle import approvals, run_requests
from runs.models import Job, Run, State
from runs.workers import worker
from tests.support.servers import wait_for


class Folder:
    def __init__(self, path, files):
        self.path, self.url = path, path.as_uri()
        path.mkdir()
        for name, content in files.items():
            self.write(name, content)

    def write(self, name, content):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.path / name).read_bytes()

    def rows(self, name):
        with (self.path / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def contents(self):
        return {str(path.relative_to(self.path)): path.is_file() and path.read_bytes() for path in self.path.rglob("*")}


class World:
    def __init__(self, files):
        self.files, self._numbers = files, itertools.count()
        self.engineer, self.officer = self.user("engineer"), self.user("officer")

    def user(self, name, *roles):
        return User.objects.filter(username=name).first() or save_user(actor=None, username=name, roles=roles or [name])

    def connection(self, name):
        return Connection.objects.get(name=name)

    def folder(self, files=None):
        return Folder(self.files / f"folder{next(self._numbers)}", files or {})

    def apply(self, actor=None, **policy):
        return apply_policy(actor=actor or self.engineer, content=json.dumps(policy).encode())

    def job(self, source, target, rules, actor=None, **options):
        name = f"job{next(self._numbers)}"
        places = {"source": source, "target": target}
        self.apply(
            actor,
            connections=[
                {"name": f"{name}-{role}", "role": role, "url": getattr(place, "url", place)}
                for role, place in places.items()
            ],
            rulesets=[{"name": name, "source": f"{name}-source", "tables": rules}],
            jobs=[{"name": name, "ruleset": name, "source": f"{name}-source", "target": f"{name}-target", **options}],
        )
        return Job.objects.get(name=name)

    def simple_job(self, **options):
        source = self.folder({"people.csv": "id,email\n1001,ida.quill@northmail.org\n"})
        return self.job(source, self.folder(), {"people.csv": {"id": "key", "email": "email"}}, **options)

    def demand(self, job, **demands):
        self.apply(connections=[job.source.as_policy() | demands])
        job.source.refresh_from_db()

    def discover(self, source):
        """Takes a connection, or a place for which one is added."""
        if not isinstance(source, Connection):
            name = f"source{next(self._numbers)}"
            self.apply(connections=[{"name": name, "role": "source", "url": source.url}])
            source = Connection.objects.get(name=name)
        perform_scan(request_scan(actor=self.engineer, source=source).pk)
        return Advice(source)

    def request(self, job, actor=None, **spec):
        return run_requests.request_run(actor=actor or self.engineer, job=job, spec=run_requests.RunSpec(**spec))

    def approve(self, run, actor=None, days=None):
        until = days and timezone.now() + timedelta(days=days)
        approvals.approve_run(
            actor=actor or self.officer, run=run, plan_digest=run.plan_id, comment="Reviewed.", until=until
        )
        return run

    def perform(self, run):
        worker.perform(run.pk)
        run.refresh_from_db()
        return run

    def finish(self, run):
        """Works on it as one worker with one slot would, until it ends."""

        def has_ended():
            for waiting in (run, *run.parts):
                self.perform(waiting)
            run.refresh_from_db()
            return not run.is_under_way

        wait_for(has_ended)
        return run

    def attempt(self, job):
        return self.perform(self.approve(self.request(job)))

    def mask(self, source, target, rules, **options):
        return self.succeed(self.job(source, target, rules, **options))

    def succeed(self, job, **spec):
        run = self.perform(self.approve(self.request(job, **spec)))
        assert run.state == State.SUCCEEDED, run.problems
        return run

    def refused(self, job, **spec):
        with pytest.raises(Refusal) as refused:
            self.request(job, **spec)
        return str(refused.value)

    def change(self, job, **fields):
        self.apply(jobs=[job.as_policy() | fields])
        return Job.objects.get(pk=job.pk)

    def refusal(self, source, target, rules, **options):
        """What is said when the run is refused before anyone could approve it."""
        return self.refused(self.job(source, target, rules, **options))

    def failure(self, source, target, rules, **options):
        run = self.attempt(self.job(source, target, rules, **options))
        assert run.state == State.FAILED, (run.state, run.retries)
        return "\n".join(run.problems)


def end_runs():
    """Those that a test left waiting, each in a thread of its own."""
    Run.objects.filter(state=State.RUNNING).update(is_called_off=True)
    for thread in threading.enumerate():
        if thread.name.startswith("Run "):
            thread.join()


def kept(*columns, **masked):
    return dict.fromkeys(columns, "keep") | masked
