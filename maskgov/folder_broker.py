"""Celery's broker for one machine: kombu's folder of messages, without its two races.

Kombu's reader can take a message that is half written, and two processes that start together can read
a half-written routing table. Either ends the worker.
"""

import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps


class Channel(filesystem.Channel):
    def get_table(self, exchange: str) -> list[Any]:
        """There is one queue, which every process declares, so the table can stay in memory."""
        return virtual.Channel.get_table(self, exchange)

    def _queue_bind(self, *binding: Any) -> None:
        pass

    def _put(self, queue: str, payload: Any, **options: Any) -> None:  # type: ignore[override]
        with tempfile.NamedTemporaryFile("w", dir=self.data_folder_out, delete=False) as draft:
            draft.write(dumps(payload))
        Path(draft.name).rename(Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg"))


class Transport(filesystem.Transport):
    Channel = Channel
