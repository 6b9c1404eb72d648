"""Holds the log's settings, apart from the others so that Gunicorn's master can read them without Django."""

import os
from typing import Any

_FORMATTERS = {
    "text": {"()": "governance.logs.SafeFormatter", "fmt": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
    "json": {"()": "governance.logs.JsonFormatter"},
}
MASKGOV_LOG_FORMAT = os.environ.get("MASKGOV_LOG_FORMAT", "").strip().lower() or "text"
if MASKGOV_LOG_FORMAT not in _FORMATTERS:
    raise SystemExit("MASKGOV_LOG_FORMAT must be text or json.")

LOGGING_CONFIG = "governance.logs.configure"
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"safe": _FORMATTERS[MASKGOV_LOG_FORMAT]},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "safe"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        # The driver's warnings repeat the server's messages, which quote rows.
        "psycopg": {"level": "CRITICAL"},
        "azure.identity": {"level": "CRITICAL"},
        "gunicorn.access": {"handlers": [], "level": "WARNING"},
        "gunicorn.error": {"handlers": [], "level": "WARNING", "propagate": True},
        "kombu.connection": {"level": "ERROR"},
        "maskgov": {"level": "INFO"},
        "runs": {"level": "INFO"},
    },
}
