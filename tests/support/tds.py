"""The start of SQL Server's protocol, as far as the log-in: enough for the real driver to judge a certificate."""

import socket
import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from tests.support.certificates import write_certificate

_REPLY, _BEFORE_LOG_IN = 4, 18
_HEADER = struct.Struct(">BBHHBB")
_OPTIONS = struct.pack(">BHHBHHB", 0, 11, 6, 1, 17, 1, 255) + bytes([16, 0, 0, 0, 0, 0, 3])  # version 16, demands TLS


def _receive(client):
    if not (header := client.recv(_HEADER.size, socket.MSG_WAITALL)):
        raise ConnectionError
    return client.recv(_HEADER.unpack(header)[2] - _HEADER.size, socket.MSG_WAITALL)


def _send(client, kind, body):
    client.sendall(_HEADER.pack(kind, 1, _HEADER.size + len(body), 0, 1, 0) + body)


def _read_log_in(client, context):
    _receive(client)
    _send(client, _REPLY, _OPTIONS)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = context.wrap_bio(incoming, outgoing, server_side=True)
    while not tls.version():
        incoming.write(_receive(client))
        with suppress(ssl.SSLWantReadError):
            tls.do_handshake()
        if outgoing.pending:
            _send(client, _BEFORE_LOG_IN, outgoing.read())
    incoming.write(client.recv(2**16))
    return tls.read(2**16)


@contextmanager
def tds_server(folder):
    """Has a certificate for 127.0.0.1, notes each log-in that it is sent, and hangs up."""
    certificate, key = folder / "tds.pem", folder / "tds.key"
    write_certificate(certificate, key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.load_cert_chain(certificate, key)
    log_ins = []

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, suppress(OSError):
                    log_ins.extend(filter(None, [_read_log_in(client, context)]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield SimpleNamespace(port=listener.getsockname()[1], certificate=certificate, log_ins=log_ins)
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
