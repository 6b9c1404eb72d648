"""A scripted Delphix engine on loopback, which masks CSV files from Source into Target."""

import csv
import hashlib
import json
import re
import secrets
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from tests.support.receivers import http_server

USER, PASSWORD = "engine-ada", "pw-Kestrel-9035"
_DIALECT = {"escapechar": "\\", "doublequote": False}


def disguised(value):
    digest = hashlib.sha256(value.encode()).hexdigest()
    if value.isdigit():
        return str(int(value) + 500_000)
    return value and (f"{digest[:12]}@example.com" if "@" in value else digest[:10])


def masking(*columns):
    return lambda rows: [row | {name: disguised(row[name]) for name in columns} for row in rows]


class Job:
    """`files` has what it makes of each file's rows. It ends as `ending` after so many looks; never, with None."""

    def __init__(self, files, *, ending="SUCCEEDED", looks=1):
        self.files, self.ending, self.looks = files, ending, looks


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        engine, address = self.server.engine, urlsplit(self.path)
        call = f"{self.command} {address.path.removeprefix('/masking/api/v5.1.11/')}"
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        engine.calls.append(call)
        fault = (engine.faults.get(call) or [None]).pop(0)
        if isinstance(fault, int):
            status, answer = fault, {"errorMessage": f"The engine's own words, of {USER}."}
        elif fault != "lose the call":
            status, answer = engine.answer(call, body, parse_qs(address.query), self.headers["Authorization"])
        if fault not in ("lose the call", "lose the answer"):
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *args):
        pass


class Engine:
    """`faults` has, by call, what happens the next times: a status, "lose the call" or "lose the answer"."""

    def __init__(self, root):
        self.root, self.jobs, self.executions, self.calls, self.faults = root, {}, [], [], {}
        self.calls_a_token, self.obeys_cancel, self._tokens = 10_000, True, {}

    @property
    def statuses(self):
        return [(execution["jobId"], execution["status"]) for execution in self.executions]

    def answer(self, call, body, query, token):
        if call == "POST login":
            if body != {"username": USER, "password": PASSWORD}:
                return 401, {}
            self._tokens[token := secrets.token_hex()] = self.calls_a_token
            return 201, {"Authorization": token}
        if not self._tokens.get(token):
            return 401, {}
        self._tokens[token] -= 1
        if call == "GET executions":  # one to a page, whatever is asked
            own, page = [e for e in self.executions if [str(e["jobId"])] == query["job_id"]], int(*query["page_number"])
            return 200, {"_pageInfo": {"total": len(own)}, "responseList": own[page - 1 : page]}
        if call == "POST executions" and body["jobId"] in self.jobs:
            self.executions.append({"executionId": len(self.executions) + 1, **body, "status": "RUNNING", "looks": 0})
            return 201, self.executions[-1]
        if found := re.fullmatch(r"GET executions/(\d+)|POST executions/(\d+)/cancel", call):
            execution = self.executions[int(found[1] or found[2]) - 1]
            if execution["status"] == "RUNNING" and found[1]:
                self._work_on(execution)
            elif execution["status"] == "RUNNING" and self.obeys_cancel:
                execution["status"] = "CANCELLED"
            return 200, execution
        return (200, {}) if call == "PUT logout" else (404, {})

    def _work_on(self, execution):
        job, execution["looks"] = self.jobs[execution["jobId"]], execution["looks"] + 1
        if job.looks is None or execution["looks"] < job.looks:
            return
        (self.root / "Target").mkdir(exist_ok=True)
        for name, change in job.files.items():
            with (self.root / "Source" / name).open(newline="") as extract:
                reader = csv.DictReader(extract, **_DIALECT)
                rows = change(list(reader))
            with (self.root / "Target" / name).open("w", newline="") as output:
                writer = csv.DictWriter(
                    output, rows[0] if rows else reader.fieldnames, quoting=csv.QUOTE_ALL, **_DIALECT
                )
                writer.writeheader()
                writer.writerows(rows)
        execution["status"] = job.ending


@contextmanager
def scripted_engine(root, tls=None):
    with http_server(_Handler, tls) as server:
        server.engine = Engine(root)
        server.engine.server = f"127.0.0.1:{server.server_port}"
        yield server.engine
