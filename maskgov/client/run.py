"""Requests a run on another server, and follows it. An installation's own `run` has the same options and words."""

import time
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from tqdm import tqdm

from governance.errors import Refusal
from maskgov.client import terminal
from maskgov.client.api import ApiClient, add_server_arguments
from maskgov.client.terminal import parameter_values, read_file
from runs.scheduling.informatica import read_parameter_file

Shown = Mapping[str, Any]
"""This is a run as the API shows it."""
Say = Callable[[str], object]
_UNDER_WAY = ("pending_approval", "approved", "running")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", help="or a task or a pipeline")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--task", action="store_true", help="the name is a task's")
    kind.add_argument("--pipeline", action="store_true", help="the name is a pipeline's")
    parser.add_argument(
        "--param", action="append", default=[], metavar="NAME=VALUE", help="may repeat; @FILE reads YAML"
    )
    parser.add_argument("--param-file", type=Path, metavar="FILE", help="an Informatica parameter file")
    parser.add_argument("--ticket", default="", help="shown to the approver")
    parser.add_argument("--idempotency-key", default="", help="asking again with the same key gives the same run")
    parser.add_argument("--ahead-like", default="", metavar="SOURCE", help="ask approval of the plan after a migration")
    parser.add_argument("--wait", action="store_true", help="follow it through approval to its end")
    add_server_arguments(parser)


def handle(options: dict[str, Any]) -> None:
    client = ApiClient.from_options(options)
    kind = next((kind for kind in ("task", "pipeline") if options[kind]), "job")
    path = f"{kind}s/{quote(options['job'], safe='')}/"
    found = client.call("GET", path)
    if kind == "task":
        kind = "job" if found["job"] else "pipeline"
        found = client.call("GET", f"{kind}s/{quote(found[kind])}/")
    options["idempotency_key"] = options["idempotency_key"] or str(uuid4())
    run = client.call("POST", f"{path}runs/", request_from(options, found["parameters"]))
    announce(run, terminal.say)
    if options["wait"]:
        follow(lambda: client.call("GET", f"runs/{run['id']}/"), terminal.say, pause=1)


def request_from(options: Mapping[str, Any], kinds: Mapping[str, str]) -> dict[str, Any]:
    values = (
        read_parameter_file(read_file(options["param_file"]), kinds, ["", options["job"]]).given
        if options["param_file"]
        else {}
    )
    values |= parameter_values(options["param"], kinds)
    return {"parameters": values, **{name: options[name] for name in ("ticket", "idempotency_key", "ahead_like")}}


def announce(run: Shown, say: Say) -> None:
    for warning in run["warnings"]:
        say(f"Note: {warning}")
    if run["state"] == "pending_approval":
        say(f"Run {run['id']} is waiting for approval. An officer can approve it in the admin, or with:")
        say(f"  approve {run['id']} --digest {run['plan_digest']} --as OFFICER")
    else:
        say(f"Run {run['id']}: {run['state']}.")


def follow(look: Callable[[], Shown], say: Say, pause: float) -> None:
    """Show progress until the run ends. Fail unless it succeeds."""
    with tqdm(unit=" rows", disable=None) as bar:
        while True:
            run = look()
            bar.set_description(run["stage"] or run["state"].replace("_", " "), refresh=False)
            bar.total = run["progress"]["expected"] or None
            bar.update(run["progress"]["rows"] - bar.n)
            if run["state"] not in _UNDER_WAY:
                break
            time.sleep(pause)
    for check in run["checks"]:
        say(f"{'passed' if check['passed'] else 'FAILED'}  {check['name']}: {check['detail']}")
    if run["state"] not in ("succeeded", "approved_ahead"):
        why = run["error"] or run.get("cancellation_comment") or ""
        raise Refusal(f"Run {run['id']}: {run['state']}.", *why.splitlines())
    say(f"Run {run['id']} {'succeeded' if run['state'] == 'succeeded' else 'was approved ahead'}.")
