"""Calls a Delphix engine. Its messages may quote rows or a user's name, so only status codes are passed on."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

import requests
from pydantic import BaseModel, Field, ValidationError

from governance.errors import Refusal, TransientRefusal
from governance.secrets.sealing import unseal
from runs.handover.settings import Settings

SUCCEEDED = "SUCCEEDED"
_BASE = "/masking/api/v5.1.11"
_PAGE_SIZE = 1000
_MOST_PAGES = 200
_UNDER_WAY = ("QUEUED", "WAITING", "RUNNING", "CANCELLING")
Answer = TypeVar("Answer", bound=BaseModel)


class Declined(Refusal):
    """The engine certainly did not carry out the call."""

    def __init__(self, *problems: str, code: int = 0) -> None:
        super().__init__(*problems)
        self.code = code


class DeclinedForNow(Declined, TransientRefusal):
    """The engine certainly did not carry out the call, but may on another try."""


class EngineExecution(BaseModel):
    id: int = Field(alias="executionId")
    job: int | None = Field(default=None, alias="jobId")
    status: str = Field(default="QUEUED", pattern="^[A-Z_ -]{1,30}$")


class _Count(BaseModel):
    total: int = 0


class _Page(BaseModel):
    count: _Count = Field(default=_Count(), alias="_pageInfo")
    executions: list[EngineExecution] = Field(default=[], alias="responseList")


class _Login(BaseModel):
    token: str = Field(alias="Authorization", pattern="^[!-~][ -~]*$")


def is_under_way(status: str) -> bool:
    return status in _UNDER_WAY


class Engine:
    def __init__(self, settings: Settings, credentials: Callable[[], tuple[str, str]]) -> None:
        self._settings = settings
        self._credentials = credentials
        self._token = ""
        self._session = requests.Session()
        self._session.auth = lambda request: request  # or a .netrc would replace the token

    def __str__(self) -> str:
        return f"The engine at {self._settings.server}"

    def close(self) -> None:
        if self._token:
            with suppress(Refusal):
                self._send("PUT", "logout")
        self._session.close()

    def log_in(self) -> None:
        self._token = ""
        try:
            user, password = self._credentials()
            answer = self._send("POST", "login", json={"username": user, "password": password})
            if answer.status_code in (400, 401, 403):
                raise Refusal(f"{self} refused the log-in. Check the user name and password in the vault.")
            self._token = self._read(answer, _Login, "the log-in").token
        except Refusal as refusal:
            kind = DeclinedForNow if refusal.is_transient else Declined
            raise kind(*refusal.problems) from None

    def start(self, job: int) -> EngineExecution:
        """Start a job. After any refusal but `Declined`, the job may have started all the same."""
        return self._read(
            self._call("POST", "executions", json={"jobId": job}), EngineExecution, f"the start of job {job}"
        )

    def execution(self, number: int) -> EngineExecution:
        return self._read(self._call("GET", f"executions/{number}"), EngineExecution, f"a look at execution {number}")

    def cancel(self, number: int) -> None:
        """Ask the engine to cancel an execution. Its answer is ignored, since it refuses one that has just ended."""
        self._call("POST", f"executions/{number}/cancel")

    def executions_of(self, job: int) -> list[EngineExecution]:
        found: list[EngineExecution] = []
        for number in count(1):
            answer = self._call(
                "GET", "executions", params={"job_id": job, "page_number": number, "page_size": _PAGE_SIZE}
            )
            page = self._read(answer, _Page, f"a look at the executions of job {job}")
            found += page.executions
            if not page.executions or len(found) >= page.count.total:
                break
            if number == _MOST_PAGES:
                raise Refusal(f"{self} lists too many executions of job {job}. Delete old ones there.")
        return [execution for execution in found if execution.job == job]

    def _call(self, method: str, path: str, **more: Any) -> requests.Response:
        if self._token:
            answer = self._send(method, path, **more)
            if answer.status_code != 401:
                return answer
        self.log_in()
        return self._send(method, path, **more)

    def _send(self, method: str, path: str, **more: Any) -> requests.Response:
        try:
            return self._session.request(
                method,
                f"{self._settings.MaskingEngineIP}{_BASE}/{path}",
                headers={"Accept": "application/json", "Content-Type": "application/json"}
                | ({"Authorization": self._token} if self._token else {}),
                timeout=self._settings.answer_seconds,
                allow_redirects=False,
                **more,
            )
        except requests.RequestException as error:
            if re.search("CERTIFICATE_VERIFY|WRONG_VERSION|RECORD_LAYER", str(error)):
                raise Declined(
                    f"{self} has a certificate that is not trusted. The operator can set REQUESTS_CA_BUNDLE."
                    if "CERTIFICATE" in str(error)
                    else f"{self} does not speak HTTPS. Turn that on there, or start MaskingEngineIP with http://."
                ) from None
            raise TransientRefusal(f"{self} did not answer. Check MaskingEngineIP and any firewall.") from None

    def _read(self, answer: requests.Response, shape: type[Answer], what: str) -> Answer:
        code = answer.status_code
        if code in (408, 429) or code >= 500:
            kind = DeclinedForNow if code == 429 else TransientRefusal
            raise kind(f"{self} is busy or out of order ({code}).")
        if code >= 300:
            advice = {
                403: "Let its user run the job.",
                404: "Check MaskingEngineIP and Joblist.",
                409: "The job may be running already or, in maskgov, lack a standing approval.",
            }.get(code, "A redirect is never followed: correct MaskingEngineIP." if code < 400 else "See its log.")
            raise Declined(f"{self} refused {what} ({code}). {advice}", code=code)
        try:
            return shape.model_validate_json(answer.content)
        except ValidationError:
            raise Refusal(f"{self} did not answer {what} as a Delphix engine does. Check MaskingEngineIP.") from None


def engine_of(settings: Settings) -> Engine:
    def credentials() -> tuple[str, str]:
        user, password = (unseal(secret, purpose="engine", server=settings.server) for secret in settings.secrets)
        return user.strip(), password

    return Engine(settings, credentials)
