"""Has FreeTDS, under pymssql, check a server's certificate. It takes that setting only from a file."""

import os
import ssl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import certifi

from connections.stores.sql.address import ServerAddress

_VARIABLE = "FREETDSCONF"
_variable_lock = threading.Lock()


@contextmanager
def configured(server: ServerAddress, *, verifies: bool) -> Iterator[None]:
    """Hold for the log-in that is made inside. The variable is the process's, so log-ins take turns."""
    with tempfile.TemporaryDirectory() as folder, _variable_lock:
        lines = [f"[{server.host}]", f"host = {server.host}", f"port = {server.port}"]
        if verifies:
            link = Path(folder, "authority.pem")  # so that no path that a user typed is in the file
            link.symlink_to(_authority(server))
            lines += [f"ca file = {link}", "check certificate hostname = yes"]
        settings = Path(folder, "freetds.conf")
        settings.write_text("\n".join(lines) + "\n")
        before = os.environ.get(_VARIABLE)
        os.environ[_VARIABLE] = str(settings)
        try:
            yield
        finally:
            if before is None:
                del os.environ[_VARIABLE]
            else:
                os.environ[_VARIABLE] = before


def _authority(server: ServerAddress) -> Path:
    """Name the system's file too, since the driver's own OpenSSL looks where the machine that built it had one."""
    server.tls_context()  # which refuses a file without certificates
    return Path(server.authority or ssl.get_default_verify_paths().cafile or certifi.where()).resolve()
