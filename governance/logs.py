import json
import logging
import logging.config
import threading
import traceback
from datetime import UTC, datetime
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


class JsonFormatter(SafeFormatter):
    """One object a line. It takes no `extra` fields, where Celery and Django put arguments and whole requests."""

    def format(self, record: logging.LogRecord) -> str:
        whole, error = super().format(record), record.exc_info and self.formatException(record.exc_info)
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "message": whole.removesuffix(f"\n{error}") if error else whole,
        }
        return json.dumps(entry | ({"error": error} if error else {}))


def configure(settings: dict[str, Any]) -> None:
    """Warnings, and errors that end a thread, go the same way as the rest."""
    logging.config.dictConfig(settings)
    logging.captureWarnings(True)
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = _log_lost_thread


def _log_lost_thread(lost: Any) -> None:
    if lost.exc_type is not SystemExit:
        logging.getLogger(__name__).error("A thread failed.", exc_info=lost[:3])
