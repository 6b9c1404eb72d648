"""This is Celery's broker for one machine: kombu's folder of messages, without its races.

Kombu's reader can take a message that is half written, and two processes that start together can read a half-written
routing table. Two readers can both take one message. Each of these ends the worker.
"""

import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    def get_table(self, exchange: str) -> list[Any]:
        """A message names its queue, so the table can stay in memory."""
        return virtual.Channel.get_table(self, exchange)

    def _queue_bind(self, *binding: Any) -> None:
        pass

    def _put(self, queue: str, payload: Any, **options: Any) -> None:  # type: ignore[override]
        with tempfile.NamedTemporaryFile("w", dir=self.data_folder_out, delete=False) as draft:
            draft.write(dumps(payload))
        Path(draft.name).rename(Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg"))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for message in sorted(Path(self.data_folder_in).glob("*.msg")):
            if message.name.partition(".")[2] == f"{queue}.msg":
                with suppress(FileNotFoundError, ValueError):  # another's, or cut short by a power cut
                    content = message.read_bytes()
                    message.unlink()  # only one reader can
                    return loads(content)
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel
