import logging
import traceback
from typing import Any


class SafeFormatter(logging.Formatter):
    """Logs where an error happened and its class, but not its text, which may quote a row."""

    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info and record.name.startswith("celery"):
            # Celery also puts the error's text in the message.
            record = logging.makeLogRecord({**record.__dict__, "msg": "A task failed.", "args": None})
        record.exc_text = None
        return super().format(record)

    def formatException(self, ei: Any) -> str:
        error_class, _, trace = ei
        return "".join(traceback.format_tb(trace)) + f"{error_class.__module__}.{error_class.__qualname__}"
