"""Declares `password`, which replaces each password hash with that of one test password."""

from functools import lru_cache
from typing import Any, Literal, Self

import polars as pl
from pydantic import Field, field_validator, model_validator

from masking.arrays import scattered, where
from masking.columns import TEXT_ONLY
from masking.context import Context
from masking.info_types import InfoType
from masking.options import NO_NUL, BaseOptions
from masking.password_hashes import ALL_SCHEMES, DIGESTS, USUAL_SCHEMES, hex_digest
from masking.shapes import scramble
from masking.technique import Residue, Technique

_LONGEST_USUAL_HASH = 100
_LONGEST_HASH = 160


class PasswordOptions(BaseOptions, frozen=True):
    password: str = Field(
        default="masked-copy", min_length=1, pattern=NO_NUL, description="What testers log in with. It is no secret."
    )
    all_schemes: bool | None = Field(
        default=None,
        description="Also phpass, WordPress, Drupal, MediaWiki, scrypt, LDAP's SHA, Django's other hashers, "
        "and the PBKDF2 of Werkzeug and passlib.",
    )
    salt: str | None = Field(
        default=None,
        min_length=1,
        pattern=NO_NUL,
        description="The column that holds the salt of a hexadecimal MD5 or SHA hash. It may be masked or kept.",
    )
    salting: Literal["salt+hash", "salt+password", "password+salt"] | None = Field(
        default=None,
        description="With salt: what is hashed. By default the salt and then the password's own hash, as in Redmine.",
    )

    @field_validator("password")
    @classmethod
    def _fits_bcrypt(cls, password: str) -> str:
        if len(password.encode()) > 72:
            raise ValueError("it may have at most 72 bytes.")
        return password

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.salting and not self.salt:
            raise ValueError("salting: it needs salt, the column that holds the salt.")
        return self

    def traits(self) -> dict[str, Any]:
        traits: dict[str, Any] = {}
        if self.all_schemes:
            traits["min_width"] = _LONGEST_HASH
        if self.salt:
            traits["reads_masked"] = (self.salt,)
        if traits:
            traits["reveals"] = "The kind of hash. One that is not known is scrambled."
        return traits

    def in_words(self) -> str:
        return "Whoever knows that password, which is in the rule, can log in to the copy as anyone."


@lru_cache(maxsize=100)
def _hash(pattern: str, password: bytes) -> str:
    return ALL_SCHEMES[pattern](password)


def _salted(digest: str, salts: pl.Series, options: PasswordOptions) -> pl.Series:
    password = options.password.encode()
    before, after = {
        "salt+hash": (b"", hex_digest(digest, password).encode()),
        "salt+password": (b"", password),
        "password+salt": (password, b""),
    }[options.salting or "salt+hash"]
    return pl.Series([hex_digest(digest, before + salt.encode() + after) for salt in salts.fill_null("")])


def mask_password(values: pl.Series, options: PasswordOptions, context: Context) -> pl.Series:
    results = values.clear(len(values))
    for pattern in ALL_SCHEMES if options.all_schemes else USUAL_SCHEMES:
        found = values.str.contains(pattern)
        if found.any():
            known = _hash(pattern, options.password.encode())
            if context.width is not None and context.width < len(known):
                found &= values.str.len_chars() >= len(known)
            results = results.set(found, known)
    if options.salt:
        salts = context.masked(options.salt)
        for length, digest in DIGESTS.items():
            rows = values.str.contains(f"^[0-9a-fA-F]{{{length}}}$").arg_true().to_numpy()
            if len(rows):
                results = scattered(results, [(rows, _salted(digest, salts.gather(rows), options))])
    is_unknown = results.is_null()
    scrambled = where(values, is_unknown, lambda unknown: scramble(unknown, context.key))
    return scrambled.zip_with(is_unknown, results)


PASSWORD = Technique(
    name="password",
    summary="Gives every user the hash of one test password, so that testers can log in.",
    reveals="The kind of hash: bcrypt, Argon2, Django's PBKDF2, or unsalted MD5 or SHA. Any other is scrambled.",
    example="5f4dcc3b5aa765d61d8327deb882cf99",
    residue=Residue.SUBSTITUTE,
    accepts=TEXT_ONLY,
    options=PasswordOptions,
    min_width=_LONGEST_USUAL_HASH,
    info_type=InfoType.PASSWORD,
    mask=mask_password,
)
