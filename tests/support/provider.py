"""An OpenID Connect provider on loopback, whose pages can refuse, fail and hang."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import oidc_provider_mock

from tests.support.receivers import Handler, http_server

PAGES = {"discovery": "/.well-known/openid-configuration", "token": "/oauth2/token", "userinfo": "/userinfo"}


class _Handler(Handler):
    def do_GET(self):
        provider = self.server.provider
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        for name, trouble in provider.troubles.items():
            if PAGES[name] == urlsplit(self.path).path:
                return self.misbehave(trouble)
        answer = provider.open(self.command, self.path, data=body, headers=self.headers.items())
        return self.answer(answer.status_code, answer.data, answer.headers)

    do_POST = do_GET


class Provider:
    """`troubles` maps a name in PAGES to the trouble with which that page answers."""

    def __init__(self, url):
        self.url = url
        self.troubles = {}
        self._app = oidc_provider_mock.app()

    def open(self, method, path, **request):
        return self._app.test_client().open(path, method=method, base_url=self.url, **request)

    def put_user(self, subject, **claims):
        assert self.open("PUT", f"/users/{subject}", json=claims).status_code == 204

    def authorize(self, address, **form):
        """Return the address to which the browser is sent back."""
        return self.open("POST", address.removeprefix(self.url), data=form).location


@contextmanager
def oidc_provider():
    with http_server(_Handler) as server:
        server.provider = Provider(f"http://127.0.0.1:{server.server_port}")
        yield server.provider
