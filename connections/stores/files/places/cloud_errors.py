"""Words the errors of three SDKs from their classes and codes. Their texts can hold a signed address."""

import http.client
import re
import socket
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from governance.errors import Refusal, TransientRefusal

_LOG_IN = {
    *("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "NoCredentialsError"),
    *("AuthenticationFailed", "InvalidAuthenticationInfo", "ClientAuthenticationError", "AzureSigningError"),
    *("DefaultCredentialsError", "RefreshError", "401"),
}
_PRIVILEGE = {"PermissionError", "Forbidden", "403"}
_TRANSIENT = r"5\d\d|429|408|.*(?:Connect|Timeout|Disconnected|Payload|ServiceRe|Proxy).*"


class Denied(Refusal):
    """The service accepted the log-in, and denied it this request."""


def _signs(error: BaseException | None) -> set[str]:
    signs: set[str] = set()
    for _ in range(6):
        if error is None:
            break
        signs |= {type(error).__name__, *(str(getattr(error, name, "")) for name in ("status_code", "code"))}
        code = getattr(error, "error_code", "")
        signs.add(str(getattr(code, "value", code)))
        response = getattr(error, "response", None)
        if isinstance(response, dict):
            signs.add(str(response.get("Error", {}).get("Code")))
            signs.add(str(response.get("ResponseMetadata", {}).get("HTTPStatusCode")))
        if type(error) is OSError and str(error).startswith("Forbidden"):
            signs.add("Forbidden")
        error = error.__cause__ or error.__context__
    return signs


@contextmanager
def translating(doing: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        signs = _signs(error)
        if signs & _LOG_IN:
            raise Refusal(f"{doing} failed: the log-in was refused. Correct the connection's key or account.") from None
        if signs & _PRIVILEGE:
            raise Denied(
                f"{doing} failed: the log-in lacks the privilege. Check the connection's key, and let it list and read "
                "objects there, and in a target write and delete them."
            ) from None
        if any(re.fullmatch(_TRANSIENT, sign) for sign in signs):
            raise TransientRefusal(f"{doing} failed: the service is out of reach or busy. Run again later.") from None
        said = ", ".join(sorted(sign for sign in signs - {"None"} if re.fullmatch(r"\w{3,60}", sign)))
        raise Refusal(f"{doing} failed ({said}). Check the address, and that the bucket exists.") from None


def check_reachable(endpoint: str) -> None:
    """Refuse a dead host at once, which the SDKs would try for a minute. No secret is sent, no redirect followed."""
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
        opener.add_handler(handler())
    try:
        opener.open(endpoint, timeout=10).close()
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, ssl.SSLError):
            raise Refusal(
                f"TLS with {endpoint} failed. Check that it speaks HTTPS, under a certificate that this machine trusts."
            ) from None
        if isinstance(cause, socket.gaierror):
            raise TransientRefusal(
                f"The host of {endpoint} is not known. Correct the account or the endpoint."
            ) from None
        raise TransientRefusal(
            f"The host at {endpoint} does not answer. Check the endpoint, and any firewall."
        ) from None
