"""A stand-in for Azure Key Vault and its log-in service, over HTTPS on loopback. The real SDK talks to it."""

import json
import secrets
import ssl
import time
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest

from governance.secrets import sealing
from governance.secrets import vault as client
from tests.support.certificates import write_certificate
from tests.support.receivers import Handler, http_server

TENANT, CLIENT_SECRET, TOKEN = "tenant-1", "dummy-client-secret", "dummy-token"


class _Handler(Handler):
    def do_GET(self):
        vault, (_, first, *rest) = self.server.vault, urlsplit(self.path).path.rstrip("/").split("/")
        if first == TENANT:
            names = {"authorization_endpoint": "authorize", "token_endpoint": "token", "issuer": "v2.0"}
            return self._answer(200, {name: f"{vault.url}/{TENANT}/{page}" for name, page in names.items()})
        if first == "identity":
            return self._give_token(self.headers["X-Identity-Header"])
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self._refuse(401)
        vault.reads.append(rest[0])
        versions = vault.secrets.get(rest[0], {})
        version = rest[1] if rest[1:] else next(reversed(versions), None)
        if vault.trouble:
            return self.misbehave(vault.trouble)
        if vault.status or version not in versions:
            return self._refuse(vault.status or 404)
        return self._answer(200, {"value": versions[version], "id": f"{vault.url}/secrets/{rest[0]}/{version}"})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self._give_token(form["client_secret"][0])

    def _give_token(self, secret):
        if trouble := self.server.vault.log_in_trouble:
            return self.misbehave(trouble)
        if secret != CLIENT_SECRET:
            return self._answer(401, {"error": "invalid_client", "error_description": "Wrong secret."})
        lifetime = {"expires_in": 3600, "expires_on": int(time.time()) + 3600}
        return self._answer(200, {"access_token": TOKEN, "token_type": "Bearer", **lifetime})

    def _refuse(self, status):
        # The SDK wants the vault's host to lie under the resource's, as x.vault.azure.net does. It never calls that.
        url = self.server.vault.url
        challenge = f'Bearer authorization="{url}/{TENANT}", resource="{url.replace("127.", "", 1)}"'
        headers = {401: {"WWW-Authenticate": challenge}, 429: {"Retry-After": "60"}}.get(status, {})
        self._answer(status, {"error": {"code": str(status), "message": "The vault's own words."}}, headers)

    def _answer(self, status, document, headers=()):
        self.answer(status, json.dumps(document).encode(), headers)


class Vault:
    """Give `environment` to an `Installation`. Set `status` to have every read refused with it, as a vault would.

    `trouble` and `log_in_trouble` are for what no vault would answer: see `Handler.misbehave`.
    """

    def __init__(self, folder):
        self.secrets, self.reads, self.status, self._stack = {}, [], None, ExitStack()
        self.trouble = self.log_in_trouble = None
        certificate, key, tls = folder / "vault.pem", folder / "vault.key", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        write_certificate(certificate, key)
        tls.load_cert_chain(certificate, key)
        server = self._stack.enter_context(http_server(_Handler, tls))
        server.vault, self.url = self, f"https://127.0.0.1:{server.server_port}"
        self.environment = {
            "MASKGOV_VAULTS": self.url,
            "MASKGOV_VAULT_LOGIN": "client",
            "AZURE_AUTHORITY_HOST": self.url,
            "AZURE_TENANT_ID": TENANT,
            "AZURE_CLIENT_ID": "dummy-client",
            "AZURE_CLIENT_SECRET": CLIENT_SECRET,
            "REQUESTS_CA_BUNDLE": str(certificate),
            "no_proxy": "127.0.0.1",
        }

    def put(self, name, value):
        """Adds a version, and returns the reference to the latest."""
        self.secrets.setdefault(name, {})[secrets.token_hex(16)] = value
        return f"keyvault:{self.url}/secrets/{name}"

    def close(self):
        self._stack.close()


@pytest.fixture
def vault(tmp_path, settings, monkeypatch):
    """One that the test's own process may use too."""
    stand_in = Vault(tmp_path)
    for name, value in stand_in.environment.items():
        monkeypatch.setenv(name, value)
    settings.MASKGOV_VAULTS, settings.MASKGOV_VAULT_LOGIN = [stand_in.url], "client"
    client._credential.cache_clear()
    sealing._fetched.cache_clear()
    yield stand_in
    stand_in.close()
