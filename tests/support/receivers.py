"""HTTP and SMTP servers on loopback, that keep what they are sent, and can refuse, fail and hang."""

import asyncio
import email
import email.policy
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.servers import free_port

ENDLESS = ("hang", "drip")
OWN_WORDS = "The server's own words."
MAIL_PASSWORD = "mail-Plover-93"


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", headers=()):
        kind = "application/json" if body.startswith((b"{", b"[")) else "text/html"
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def misbehave(self, trouble):
        """A trouble is a status, the body of an answer with the status 200, or one of the names below."""
        if isinstance(trouble, int):
            self.answer(trouble, OWN_WORDS.encode(), {"Location": "/elsewhere"})
        elif isinstance(trouble, bytes):
            self.answer(200, trouble)
        elif trouble == "cut off":
            self.answer(200, b'{"val', {"Content-Length": 100})
        elif trouble == "hang":
            self.server.closing.wait()
        elif trouble == "drip":
            self._drip()
        else:
            assert trouble == "hang up"

    def _drip(self):
        """The answer never ends, and never pauses for long enough that a socket would time out."""
        with suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.server.closing.wait(0.05):
                self.wfile.write(b".")

    def log_message(self, *args):
        pass


class _Receiver(Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, self.headers, body))
        self.misbehave(self.server.troubles.pop(0) if self.server.troubles else 200)


@contextmanager
def http_server(handler=_Receiver, tls=None):
    """By default, it answers one request with each of its `troubles`, and then takes everything."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.received = []
        server.troubles = []
        server.closing = threading.Event()
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/hook/T0PS3CRET"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


class Mailbox:
    """`troubles` maps an SMTP command to its next answer: a line, "hang", "drip" or "hang up"."""

    def __init__(self):
        self.messages = []
        self.troubles = {}
        self.unknown = []
        self.port = free_port()

    async def _misbehave(self, server, command):
        trouble = self.troubles.pop(command, None)
        while trouble in ENDLESS:
            if trouble == "drip":
                await server.push("250-Wait")
            await asyncio.sleep(0.05)
        if trouble == "hang up":
            server.transport.abort()
        return trouble

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        session.host_name = hostname
        trouble = await self._misbehave(server, "EHLO")
        return [trouble] if trouble else responses

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return f"550 {OWN_WORDS}"
        envelope.rcpt_tos.append(address)
        return await self._misbehave(server, "RCPT") or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if trouble := await self._misbehave(server, "DATA"):
            return trouble
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        return await self._misbehave(server, "QUIT") or "221 Bye"

    def subjects_for(self, name):
        return [
            message["Subject"].removeprefix("[maskgov] ") for message in self.messages if message["To"].startswith(name)
        ]


def _authenticate(server, session, envelope, mechanism, log_in):
    return AuthResult(success=log_in.password == MAIL_PASSWORD.encode(), handled=False)


@contextmanager
def smtp_server(certificate=None, key=None):
    """With a certificate, it demands STARTTLS and a log-in."""
    mailbox = Mailbox()
    demands = {}
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        demands = {"tls_context": tls, "require_starttls": True, "auth_required": True, "authenticator": _authenticate}
    controller = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port, **demands)
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
