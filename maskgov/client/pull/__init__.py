"""The `pull` command brings a job's latest copy into a database or a file of the user's own, or destroys it there."""

import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from governance.errors import Refusal
from maskgov.client.api import ApiClient, add_server_arguments
from maskgov.client.pull.destinations import database_at
from maskgov.client.pull.destinations.base import Destination, refusal_of
from maskgov.client.pull.destinations.saved_file import SavedFile
from maskgov.client.pull.offers import checked_public_key
from maskgov.client.pull.pulling import Puller
from maskgov.client.pull.workspace import open_workspace

_FORMS = ["JOB DATABASE_URL", "JOB --out FILE", "--destroy [JOB] DATABASE_URL", "--destroy [JOB] --out FILE"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "\n       ".join(f"%(prog)s {form} [OPTIONS]" for form in _FORMS)
    # One list takes them all, since argparse would quote a surplus one, and that may hold a password.
    parser.add_argument(
        "names",
        nargs="*",
        metavar="JOB DATABASE_URL",
        help="the URL is postgresql://, mysql://, mariadb://, sqlite:/// or a SQLite file's path",
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="only save the copy's file")
    parser.add_argument("--fresh", action="store_true", help="first have the job run, under its standing approval")
    parser.add_argument("--destroy", action="store_true", help="drop the copy that pull put there, and record that")
    parser.add_argument("--public-key", metavar="HEX", help="must have signed the evidence; or MASKGOV_PUBLIC_KEY")
    add_server_arguments(parser)


def handle(options: dict[str, Any]) -> None:
    try:
        job, destination = _job_and_destination(options)
        public_key = checked_public_key(options["public_key"] or os.environ.get("MASKGOV_PUBLIC_KEY", ""))
        client = ApiClient.from_options(options)
        with open_workspace(client.server, destination.label) as workspace:
            puller = Puller(client, destination, workspace)
            if options["destroy"]:
                puller.destroy(job)
            else:
                puller.pull(job, public_key, fresh=options["fresh"])
    except OSError as error:
        raise refusal_of(error) from None


def _job_and_destination(options: dict[str, Any]) -> tuple[str, Destination]:
    jobs = list(options["names"])
    url = jobs.pop() if jobs and not options["out"] else ""
    is_job_missing = not any(jobs) and not options["destroy"]
    if is_job_missing or len(jobs) > 1 or not (url or options["out"]) or any(set(job) & set("/:=") for job in jobs):
        raise Refusal("Write one of these:", *(f"  maskgov pull {form}" for form in _FORMS))
    destination = SavedFile(options["out"]) if options["out"] else database_at(url)
    return "".join(jobs), destination
