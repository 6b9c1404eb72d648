"""How a connection to a server is protected, in the words that Test and the plan use."""

from enum import Enum


class Protection(Enum):
    NONE = "The connection is not encrypted."
    ASKED = "The connection is encrypted only if the server offers it, and the server's certificate is not checked."
    ENCRYPTED = "The connection is encrypted, but the server's certificate is not checked."
    AUTHORITY = "The connection is encrypted. The server's certificate is checked, but not its name."
    VERIFIED = "The connection is encrypted, and the server's certificate and name are checked."

    @classmethod
    def of(cls, sslmode: str, *, is_encrypted: bool) -> "Protection":
        checked = {"verify-full": cls.VERIFIED, "verify-ca": cls.AUTHORITY}
        return checked.get(sslmode, cls.ENCRYPTED) if is_encrypted else cls.NONE
