"""The `run` command requests a run on this installation. `maskgov.client.run` does so on another."""

from argparse import ArgumentParser
from typing import Any

from governance.errors import validating
from governance.web.shortcuts import find
from maskgov.client import run as run_command
from maskgov.management import base
from runs.api.serializers import RunSerializer
from runs.lifecycle.run_requests import RunSpec, request_run
from runs.models import Job, Pipeline, Task, Work


class Command(base.ActingCommand):
    help = "Requests a run of a job, a task or a pipeline: here, or with --url on another server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        run_command.add_arguments(parser)

    def handle(self, **options: Any) -> None:
        task = find(Task.objects.all(), name=options["job"]) if options["task"] else None
        job: Work
        if options["pipeline"]:
            job = find(Pipeline.objects.all(), name=options["job"])
        else:
            job = task.work if task else find(Job.objects.all(), name=options["job"])
        with validating():
            spec = RunSpec(**run_command.request_from(options, job.parameters))
        run = request_run(spec=spec, actor=self.actor(options["username"]), job=job, task=task)
        run_command.announce(RunSerializer(run).data, self.stdout.write)
        self.stdout.flush()
        if options["wait"]:
            self.follow(run)
