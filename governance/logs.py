"""Formats the log so that no error's text, which may quote a row, reaches it."""

import json
import logging
import logging.config
import threading
import traceback
from datetime import UTC, datetime
from typing import Any


class SafeFormatter(logging.Formatter):
    """This formatter logs an error's class and where it happened, but not its text."""

    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info and record.name.startswith("celery"):
            # Celery also puts the error's text in the message.
            record = logging.makeLogRecord({**record.__dict__, "msg": "A task failed.", "args": None})
        record.exc_text = None
        return super().format(record)

    def formatException(self, ei: Any) -> str:
        error_class, _, trace = ei
        return "".join(traceback.format_tb(trace)) + f"{error_class.__module__}.{error_class.__qualname__}"


class JsonFormatter(SafeFormatter):
    """This formatter writes one object a line.

    It leaves out `extra` fields, where Celery and Django put arguments and whole requests.
    """

    def format(self, record: logging.LogRecord) -> str:
        whole = super().format(record)
        error = record.exc_info and self.formatException(record.exc_info)
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "message": whole.removesuffix(f"\n{error}") if error else whole,
        }
        return json.dumps(entry | ({"error": error} if error else {}))


def configure(settings: dict[str, Any]) -> None:
    """Set up logging, and send warnings and the errors that end a thread through it too."""
    logging.config.dictConfig(settings)
    logging.captureWarnings(True)
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = _log_lost_thread


def _log_lost_thread(lost: Any) -> None:
    if lost.exc_type is not SystemExit:
        logging.getLogger(__name__).error("A thread failed.", exc_info=lost[:3])
