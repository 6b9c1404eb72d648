"""Keeps a user name that came from a reference out of what a store says."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, cast
from urllib.parse import quote

from connections.catalogue import Catalogue
from connections.stores.base import Probe, Store
from connections.stores.cdc.changes import Feed
from connections.stores.findings import Findings
from governance.errors import Refusal


def hiding_user(store: Store, user: str) -> Store:
    spellings = "|".join(map(re.escape, (user, quote(user, safe=""))))
    return cast("Store", _Discreet(store, re.compile(rf"(?<!\w)(?:{spellings})(?!\w)", re.IGNORECASE)))


class _Discreet:
    """It stands round any store, so that none has to know where its user name came from."""

    def __init__(self, store: Store | Feed, user: re.Pattern[str]) -> None:
        self._store, self._user = store, user

    def __getattr__(self, name: str) -> Any:
        if not callable(found := getattr(self._store, name)):
            return found

        def call(*args: Any, **kwargs: Any) -> Any:
            with self._refusing():
                return self._result(found(*args, **kwargs))

        return call

    def _hide(self, text: str) -> str:
        return type(text)(self._user.sub("[hidden user]", text))

    def _result(self, result: object) -> object:
        match result:
            case Probe():
                return replace(result, summary=self._hide(result.summary))
            case Findings() | Catalogue():
                said = {name: [*map(self._hide, getattr(result, name))] for name in ("problems", "warnings")}
                if isinstance(result, Findings):
                    return replace(result, problems=said["problems"], warnings=said["warnings"])
                unreadable = {table: self._hide(why) for table, why in result.unreadable.items()}
                return result.model_copy(update={name: tuple(said[name]) for name in said} | {"unreadable": unreadable})
            case Feed():
                return _Discreet(result, self._user)
            case AbstractContextManager():
                return self._inside(result)
        return result

    @contextmanager
    def _inside(self, context: AbstractContextManager[Any]) -> Iterator[Any]:
        with self._refusing(), context as entered:
            yield entered

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            refusal.problems = [*map(self._hide, refusal.problems)]
            refusal.args = tuple(refusal.problems)
            raise
