"""One holder at a time, in a bucket, which has no locks."""

import secrets
import threading
import time
from contextlib import suppress

from connections.stores.files.places.base import Busy
from connections.stores.files.places.objects import Objects
from governance.errors import Refusal, TransientRefusal

SECONDS = 90.0
_FOLDER = ".maskgov-holders"


class Lease:
    """Each contender writes its own object, and then gives way if it sees another's: so two never both go on."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._name = f"{_FOLDER}/{secrets.token_hex(16)}"
        self._has_ended = threading.Event()
        self._renewed_at = time.time()
        self._renewer = threading.Thread(target=self._renew, name="lease", daemon=True)

    def __enter__(self) -> "Lease":
        self._objects.put(self._name, b"held")
        try:
            for other in self._objects.listed(_FOLDER).keys() - {self._name}:
                # By the service's clock, so that the machines' own need not agree.
                now = self._objects.modified(self._name)
                renewed = self._objects.modified(other)
                if now is None or (renewed and (now - renewed).total_seconds() < SECONDS):
                    raise Busy
                self._objects.delete(other)
        except BaseException:
            self._objects.delete(self._name)
            raise
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._renewer.join()
        with suppress(Refusal):  # it runs out by itself
            self._objects.delete(self._name)

    def _renew(self) -> None:
        while not self._has_ended.wait(SECONDS / 9) and self._is_held():
            with suppress(Refusal):
                began = time.time()
                self._objects.put(self._name, b"held")
                self._renewed_at = began if self._is_held() else self._renewed_at

    def _is_held(self) -> bool:
        """Tell whether the lease still holds. It ends for good, and well before anyone else may take over."""
        return time.time() - self._renewed_at < SECONDS * 2 / 3

    def check(self) -> None:
        if not self._is_held():
            raise TransientRefusal(
                f"{self._objects} was out of reach for so long that another run may have it. Run again."
            )
