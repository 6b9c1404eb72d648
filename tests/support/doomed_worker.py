"""Performs one run in a process of its own, which meets a real fault."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import django
from django.conf import settings
from django.db import connection


def perform_with(fault, run):
    """From the test's process. Return what the worker printed."""
    environment = os.environ | {
        "DJANGO_SETTINGS_MODULE": "maskgov.settings",
        "MASKGOV_HOME": str(settings.MASKGOV_HOME),
        "MASKGOV_CHECKPOINTS": str(settings.MASKGOV_CHECKPOINTS),
        "MASKGOV_FILE_ROOTS": ",".join(map(str, settings.MASKGOV_FILE_ROOTS)),
        "DATABASE_URL": f"sqlite:///{connection.settings_dict['NAME']}",
    }
    command = [sys.executable, "-m", __name__, str(run.pk), fault]
    return subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def main(run_id, fault):
    django.setup()
    from connections.stores.dumps.writer import DumpWriter
    from connections.stores.files.writer import FileWriter
    from connections.stores.sql.postgres.transaction import TransactionWriter
    from runs.engine.progress import Progress
    from runs.workers import worker

    def die_if(moment):
        if fault == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    enter = Progress.enter
    Progress.enter = lambda progress, stage: (die_if(stage.partition(" public.")[0]), enter(progress, stage))
    for writer in (TransactionWriter, FileWriter, DumpWriter):
        writer.publish = lambda self, publish=writer.publish: (die_if("commit"), publish(self), die_if("committed"))
    if fault == "full disk":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (12 * 2**20, 12 * 2**20))
    worker.perform(int(run_id))


if __name__ == "__main__":
    main(*sys.argv[1:])
