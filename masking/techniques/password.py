import base64
import hashlib
from functools import lru_cache

import bcrypt
import polars as pl
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from pydantic import Field, field_validator

from masking.arrays import where
from masking.context import Context
from masking.info_types import InfoType
from masking.shapes import scramble
from masking.technique import NO_NUL, TEXT_ONLY, Options, Residue, Technique

# The password is known, so a secret salt would protect nothing.
_SALT = "maskgov.test.salt.0001"
_DIGESTS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
_SCHEMES = {
    **{f"${variant}$": rf"^\${variant}\$" for variant in ("2a", "2b", "2y")},
    "pbkdf2_sha256": r"^pbkdf2_sha256\$",
    "": r"^\$argon2",
    "argon2": r"^argon2\$",
    **{name: f"^[0-9a-fA-F]{{{length}}}$" for length, name in _DIGESTS.items()},
}
_LONGEST_HASH = 100


class PasswordOptions(Options, frozen=True):
    password: str = Field(
        default="masked-copy", min_length=1, pattern=NO_NUL, description="What testers log in with. It is no secret."
    )

    @field_validator("password")
    @classmethod
    def _fits_bcrypt(cls, password: str) -> str:
        if len(password.encode()) > 72:
            raise ValueError("it may have at most 72 bytes.")
        return password

    def in_words(self) -> str:
        return "Whoever knows that password, which is in the rule, can log in to the copy as anyone."


@lru_cache(maxsize=100)
def _hash(scheme: str, password: bytes) -> str:
    if scheme in _DIGESTS.values():
        return hashlib.new(scheme, password).hexdigest()
    if scheme.startswith("$"):
        return scheme + bcrypt.hashpw(password, f"$2b$10${_SALT[:21]}e".encode()).decode()[4:]
    if scheme == "pbkdf2_sha256":
        derived = hashlib.pbkdf2_hmac("sha256", password, _SALT[:12].encode(), 100_000)
        return f"{scheme}$100000${_SALT[:12]}${base64.b64encode(derived).decode()}"
    return scheme + Argon2id(
        salt=_SALT[:12].encode(), length=32, iterations=2, lanes=1, memory_cost=19456
    ).derive_phc_encoded(password)


def mask_password(values: pl.Series, options: PasswordOptions, context: Context) -> pl.Series:
    results = values.clear(len(values))
    for scheme, pattern in _SCHEMES.items():
        if (found := values.str.contains(pattern)).any():
            known = _hash(scheme, options.password.encode())
            fits = (
                found & (values.str.len_chars() >= len(known))
                if context.width is not None and context.width < len(known)
                else found
            )
            results = results.set(fits, known)
    return where(values, results.is_null(), lambda unknown: scramble(unknown, context.key)).zip_with(
        results.is_null(), results
    )


PASSWORD = Technique(
    name="password",
    summary="Gives every user the hash of one test password, so that testers can log in.",
    reveals="The kind of hash: bcrypt, Argon2, Django's PBKDF2, or unsalted MD5 or SHA. Any other is scrambled.",
    example="5f4dcc3b5aa765d61d8327deb882cf99",
    residue=Residue.SUBSTITUTE,
    accepts=TEXT_ONLY,
    options=PasswordOptions,
    min_width=_LONGEST_HASH,
    info_type=InfoType.PASSWORD,
    mask=mask_password,
)
