"""Defines a job's `delphix` mapping: the parameters of Data Factory's template, and its linked services."""

import re
from typing import Any

from pydantic import BaseModel, Field, field_validator

from connections.stores.files.places.base import is_visible
from masking.options import NO_NUL

CONNECTIONS = ("share", "container")
_ADDRESS = re.compile(
    r"(?:(https?)://)?([a-z0-9][a-z0-9._-]*|\[[0-9a-f:]+\])(?::(\d{1,5}))?(?:/masking(?:/[\w./]*)?|/)?"
)
_MOST_JOBS = 200


class Settings(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True):
    """Holds each setting in its canonical form.

    All have defaults, so that a job's fixed settings can be checked before its parameters are given.
    """

    MaskingEngineIP: str = Field(default="", max_length=300)
    VaultURLForUsername: str = ""
    VaultURLForPassword: str = ""
    Joblist: tuple[int, ...] = Field(default=(), max_length=_MOST_JOBS)
    ExtractData: bool = True
    QueryToFetchTables: str = Field(default="", max_length=100_000, pattern=NO_NUL)
    FileShareRootFolder: str = Field(default="", max_length=1000)
    ContainerRootFolder: str = Field(default="", max_length=1000)
    TargetSchemaName: str = Field(default="", max_length=1000, pattern=r"^[^\x00.]*$")
    share: str = Field(default="", max_length=100, pattern=NO_NUL)
    container: str = Field(default="", max_length=100, pattern=NO_NUL)
    timeout_minutes: float = Field(default=720, gt=0, le=7 * 24 * 60)
    answer_seconds: float = Field(default=30, gt=0, le=600)

    @field_validator("MaskingEngineIP")
    @classmethod
    def _address(cls, given: str) -> str:
        found = _ADDRESS.fullmatch(given.lower())
        if not found or int(found[3] or 1) not in range(1, 2**16):
            raise ValueError("it must be a host with any port, as in 10.0.0.4:8443. For plain HTTP, start with http://")
        scheme = found[1] or "https"
        return f"{scheme}://{found[2]}:{int(found[3] or (443 if scheme == 'https' else 80))}"

    @field_validator("Joblist", mode="before")
    @classmethod
    def _numbers(cls, given: Any) -> list[int]:
        words = re.findall(r"""[^][\s,;"']+""", str(list(given) if isinstance(given, tuple) else given))
        if not words or not all(re.fullmatch("[0-9]{1,18}", word) for word in words):
            raise ValueError("it must be the numbers of the engine's jobs, as in [7, 8]")
        return sorted(set(map(int, words)))

    @field_validator("FileShareRootFolder", "ContainerRootFolder")
    @classmethod
    def _folder(cls, given: str) -> str:
        folder = given.replace("\\", "/").strip("/")
        if folder and not is_visible(folder):
            raise ValueError("it must be a folder inside its connection, and not a hidden one")
        return folder

    @property
    def server(self) -> str:
        """Return the host and port to which the secrets are sent."""
        return self.MaskingEngineIP.partition("://")[2]

    @property
    def secrets(self) -> tuple[str, str]:
        return self.VaultURLForUsername, self.VaultURLForPassword
