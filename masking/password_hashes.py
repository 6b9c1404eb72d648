"""Hashes one password in each of the forms in which applications store passwords."""

import hashlib
import hmac
import re
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from string import ascii_lowercase, ascii_uppercase, digits

import bcrypt
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

Hasher = Callable[[bytes], str]

DIGESTS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
"""This gives each digest's name by its number of hexadecimal digits."""
# The password is known, so a secret salt would protect nothing. Short ones keep a hash within its usual length.
_BCRYPT_SETTINGS = b"$2b$10$maskgov.test.salt.000e"
_SALT = "maskgov.test"
_SHORT_SALT = "maskgov1"
_PHPASS_DIGITS = "./" + digits + ascii_uppercase + ascii_lowercase


def hex_digest(digest: str, password: bytes) -> str:
    return hashlib.new(digest, password).hexdigest()


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def _bcrypt(prefix: str, password: bytes) -> str:
    return prefix + bcrypt.hashpw(password, _BCRYPT_SETTINGS).decode()[4:]


def _argon2(prefix: str, password: bytes) -> str:
    argon2 = Argon2id(salt=_SALT.encode(), length=32, iterations=2, lanes=1, memory_cost=19456)
    return prefix + argon2.derive_phc_encoded(password)


def _phpass(prefix: str, digest: str, log_rounds: int, password: bytes) -> str:
    state = _SHORT_SALT.encode()
    for _ in range(2**log_rounds + 1):
        state = hashlib.new(digest, state + password).digest()
    number = int.from_bytes(state, "little")
    encoded = "".join(_PHPASS_DIGITS[number >> shift & 63] for shift in range(0, 8 * len(state), 6))
    return (prefix + _PHPASS_DIGITS[log_rounds] + _SHORT_SALT + encoded)[:55]  # Drupal cuts its own there


def _wordpress(password: bytes) -> str:
    return _bcrypt("$wp$2y$", b64encode(hmac.digest(b"wp-sha384", password, "sha384")))


def _scrypt(password: bytes, length: int) -> bytes:
    return hashlib.scrypt(password, salt=_SHORT_SALT.encode(), n=16384, r=8, p=1, dklen=length)


def _passlib_scrypt(password: bytes) -> str:
    salt = _base64(_SHORT_SALT.encode()).rstrip("=")
    derived = _base64(_scrypt(password, 32)).rstrip("=")
    return f"$scrypt$ln=14,r=8,p=1${salt}${derived}"


def _django_scrypt(password: bytes) -> str:
    return f"scrypt$16384${_SHORT_SALT}$8$1${_base64(_scrypt(password, 64))}"


def _werkzeug_scrypt(password: bytes) -> str:
    return f"scrypt:16384:8:1${_SHORT_SALT}${_scrypt(password, 64).hex()}"


def _django_pbkdf2(digest: str, password: bytes) -> str:
    derived = hashlib.pbkdf2_hmac(digest, password, _SALT.encode(), 100_000)
    return f"pbkdf2_{digest}$100000${_SALT}${_base64(derived)}"


def _werkzeug_pbkdf2(digest: str, password: bytes) -> str:
    derived = hashlib.pbkdf2_hmac(digest, password, _SHORT_SALT.encode(), 50_000)
    return f"pbkdf2:{digest}:50000${_SHORT_SALT}${derived.hex()}"


def _passlib_pbkdf2(prefix: str, digest: str, password: bytes) -> str:
    derived = hashlib.pbkdf2_hmac(digest, password, _SALT.encode(), 25_000)
    return f"{prefix}25000${_base64(_SALT.encode())}${_base64(derived)}".replace("+", ".").rstrip("=")


def _mediawiki_pbkdf2(password: bytes) -> str:
    salt = b"maskgov.test.001"
    derived = hashlib.pbkdf2_hmac("sha512", password, salt, 30_000)
    return f":pbkdf2:sha512:30000:64:{_base64(salt)}:{_base64(derived)}"


def _django_bcrypt_sha256(password: bytes) -> str:
    return _bcrypt("bcrypt_sha256$$2b$", hex_digest("sha256", password).encode())


def _django_digest(digest: str, password: bytes) -> str:
    salt = _SHORT_SALT[:5]
    return f"{digest}${salt}${hex_digest(digest, salt.encode() + password)}"


def _ldap(prefix: str, digest: str, salt: bytes, password: bytes) -> str:
    return prefix + _base64(hashlib.new(digest, password + salt).digest() + salt)


def _starting(prefix: str) -> str:
    return "^" + re.escape(prefix)


# Each is under a pattern for the hashes that it replaces.
USUAL_SCHEMES: dict[str, Hasher] = {
    **{_starting(prefix): partial(_bcrypt, prefix) for prefix in ("$2a$", "$2b$", "$2y$")},
    _starting("pbkdf2_sha256$"): partial(_django_pbkdf2, "sha256"),
    _starting("$argon2"): partial(_argon2, ""),
    _starting("argon2$"): partial(_argon2, "argon2"),
    **{f"^[0-9a-fA-F]{{{length}}}$": partial(hex_digest, name) for length, name in DIGESTS.items()},
}
_FURTHER_SCHEMES: dict[str, Hasher] = {
    "$P$": partial(_phpass, "$P$", "md5", 13),
    "$H$": partial(_phpass, "$H$", "md5", 11),
    "$S$": partial(_phpass, "$S$", "sha512", 15),
    "$wp$2y$": _wordpress,
    "$scrypt$": _passlib_scrypt,
    "scrypt$": _django_scrypt,
    "scrypt:": _werkzeug_scrypt,
    **{f"pbkdf2:{digest}": partial(_werkzeug_pbkdf2, digest) for digest in ("sha1", "sha256", "sha512")},
    "$pbkdf2$": partial(_passlib_pbkdf2, "$pbkdf2$", "sha1"),
    "$pbkdf2-sha256$": partial(_passlib_pbkdf2, "$pbkdf2-sha256$", "sha256"),
    "$pbkdf2-sha512$": partial(_passlib_pbkdf2, "$pbkdf2-sha512$", "sha512"),
    "pbkdf2_sha1$": partial(_django_pbkdf2, "sha1"),
    "bcrypt$": partial(_bcrypt, "bcrypt$$2b$"),
    "bcrypt_sha256$": _django_bcrypt_sha256,
    "md5$": partial(_django_digest, "md5"),
    "sha1$": partial(_django_digest, "sha1"),
    ":pbkdf2:": _mediawiki_pbkdf2,
    "{SHA}": partial(_ldap, "{SHA}", "sha1", b""),
    "{SSHA}": partial(_ldap, "{SSHA}", "sha1", b"mask"),
    "{SSHA256}": partial(_ldap, "{SSHA256}", "sha256", b"mask"),
    "{SSHA512}": partial(_ldap, "{SSHA512}", "sha512", b"mask"),
}
ALL_SCHEMES = USUAL_SCHEMES | {_starting(prefix): hasher for prefix, hasher in _FURTHER_SCHEMES.items()}
