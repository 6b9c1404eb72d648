"""Emulators of the three clouds on loopback, started on first use, with dummy credentials."""

import atexit
import os
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support.servers import free_port, wait_for

TOOLS = Path(__file__).parents[2] / ".tools" / "bin"
ACCOUNT, KEY = "acct", "ZHVtbXk="
COMMANDS = {
    "s3": "moto_server -H 127.0.0.1 -p {port}",
    "gs": "gcp-storage-emulator start -H 127.0.0.1 --port {port} --in-memory",
    "az": "azurite-blob --blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --disableTelemetry "
    "--skipApiVersionCheck --silent",
}
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    GCSFS_NO_TELEMETRY="1",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
)


@cache
def endpoint_of(scheme):
    port, folder = free_port(), tempfile.TemporaryDirectory()
    program, *arguments = COMMANDS[scheme].format(port=port).split()
    assert (TOOLS / program).exists(), f"The tests need {program} in {TOOLS}. Run make install."
    server = subprocess.Popen(
        [TOOLS / program, *arguments],
        cwd=folder.name,
        env=os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    atexit.register(lambda: (server.kill(), server.wait(), folder.cleanup()))

    def listens():
        assert server.poll() is None, f"{program} did not start."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listens)
    return f"http://127.0.0.1:{port}" + (f"/{ACCOUNT}" if scheme == "az" else "")


@cache
def client_of(scheme):
    import fsspec

    endpoint = endpoint_of(scheme)
    options = {
        "s3": {
            "key": "test",
            "secret": "test",
            "endpoint_url": endpoint,
            "client_kwargs": {"region_name": "eu-west-1"},
        },
        "gs": {"token": "anon", "project": "test", "endpoint_url": endpoint},
        "az": {"connection_string": f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={endpoint};"},
    }
    return fsspec.filesystem(scheme, use_listings_cache=False, **options[scheme])
