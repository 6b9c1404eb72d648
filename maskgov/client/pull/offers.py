"""Asks the server which copy there is to pull, and believes only what its signed evidence says."""

import re
import time
from urllib.parse import quote
from uuid import uuid4

from pydantic import AwareDatetime, BaseModel, ValidationError

from governance.audit.public_keys import is_signed_by
from governance.errors import Refusal
from maskgov.client.api import ApiClient
from maskgov.client.terminal import say


class DumpFile(BaseModel, frozen=True):
    sha256: str
    size: int
    format: str
    dialect: str


class Evidence(BaseModel, frozen=True):
    kind: str
    job: str
    run: int
    state: str
    made_at: AwareDatetime
    due_at: AwareDatetime | None
    rows: int
    dump: DumpFile
    public_key: str


def checked_public_key(given: str) -> str:
    key = given.strip().lower()
    if key and not re.fullmatch(r"[0-9a-f]{64}", key):
        raise Refusal("The public key must be 64 hexadecimal digits. Copy it from the command on My copies.")
    return key


def path_of(job: str) -> str:
    return f"my-copies/{quote(job, safe='')}/"


def latest_evidence(client: ApiClient, job: str, public_key: str) -> Evidence:
    """Return the evidence of the job's latest copy. Without a key, the one that it names itself must have signed it."""
    document = client.call("GET", path_of(job)).get("evidence") or {}
    if not is_signed_by(public_key or str(document.get("public_key")), document):
        whose = "the public key that you gave" if public_key else "the server's key"
        raise Refusal(
            f"The copy's evidence is not signed by {whose}, so nothing was pulled. "
            "Check the address and the key with whoever runs maskgov."
        )
    try:
        evidence = Evidence.model_validate(document)
    except ValidationError:
        raise Refusal("This maskgov cannot read the copy's evidence. Install the server's version.") from None
    if (evidence.kind, evidence.job, evidence.state) != ("maskgov copy", job, "succeeded"):
        raise Refusal(f"The evidence is not that of a successful run of {job}. Tell whoever runs maskgov.")
    return evidence


def run_afresh(client: ApiClient, job: str) -> int:
    """Have the job run, wait until it has succeeded, and return the run's number."""
    run = client.call("POST", f"{path_of(job)}runs/", {"idempotency_key": str(uuid4())})
    say(f"Waiting for run {run['id']} of {job}.")
    while run["state"] in ("approved", "running"):
        time.sleep(1)
        run = client.call("GET", f"{path_of(job)}runs/{run['id']}/")
    if run["state"] != "succeeded":
        raise Refusal(
            f"Run {run['id']}: {run['state']}. An engineer can see why. Without --fresh, you get the last copy."
        )
    return int(run["id"])
