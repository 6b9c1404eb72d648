"""Reads the settings, all from the environment. docs/operating.md lists the variables."""

from pathlib import Path
from typing import Any

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured

from governance.errors import Refusal
from governance.extras import require_extra
from governance.queues import DEFAULT, queue_named
from maskgov import __version__
from maskgov.broker_tls import broker_tls
from maskgov.home import installation_key, private_folder
from maskgov.log_settings import *  # noqa: F403
from maskgov.signin_settings import *  # noqa: F403

django_stubs_ext.monkeypatch()
env = environ.Env()


def listed(variable: str) -> list[str]:
    return [item.strip() for item in env.list(variable, default=[]) if item.strip()]


MASKGOV_HOME = private_folder(Path(env.str("MASKGOV_HOME", "~/.maskgov")).expanduser().resolve())
MASKGOV_FILE_ROOTS = [Path(root).expanduser() for root in listed("MASKGOV_FILE_ROOTS") if "://" not in root]
MASKGOV_BUCKET_ROOTS = [root for root in listed("MASKGOV_FILE_ROOTS") if "://" in root]
MASKGOV_CLOUD_IDENTITY = listed("MASKGOV_CLOUD_IDENTITY")
MASKGOV_TRAIL_KEYS = [key.lower() for key in listed("MASKGOV_TRAIL_KEYS")]
MASKGOV_VAULTS = listed("MASKGOV_VAULTS")
MASKGOV_VAULT_LOGIN = env.str("MASKGOV_VAULT_LOGIN", "").strip().lower() or "client"
if MASKGOV_VAULT_LOGIN not in ("client", "managed_identity"):
    raise ImproperlyConfigured("MASKGOV_VAULT_LOGIN must be client or managed_identity.")
MASKGOV_TIES = listed("MASKGOV_TIES")
MASKGOV_MASTER_KEY = installation_key(MASKGOV_HOME, "master")
MASKGOV_AUDIT_KEY = installation_key(MASKGOV_HOME, "audit")
MASKGOV_CHECKPOINTS = Path(env.str("MASKGOV_CHECKPOINTS", str(MASKGOV_HOME / "checkpoints.jsonl")))
MASKGOV_NER_MODEL = env.str("MASKGOV_NER_MODEL", "").strip()
MASKGOV_VERSION = __version__
MASKGOV_REQUEST_DAYS = env.int("MASKGOV_REQUEST_DAYS", 14)
MASKGOV_RUNS_AT_ONCE = env.int("MASKGOV_RUNS_AT_ONCE", 2)
try:
    MASKGOV_QUEUES = [queue_named(name) for name in listed("MASKGOV_QUEUES") or [DEFAULT]]
except ValueError as error:
    raise ImproperlyConfigured(f"MASKGOV_QUEUES: {error}") from None

SECRET_KEY = installation_key(MASKGOV_HOME, "session")
DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
if MASKGOV_URL := env.str("MASKGOV_URL", "").rstrip("/"):
    _address = env.url("MASKGOV_URL")
    ALLOWED_HOSTS.append(_address.hostname or "")
    CSRF_TRUSTED_ORIGINS = [f"{_address.scheme}://{_address.netloc}"]
if MASKGOV_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^readyz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_HSTS_PRELOAD = True

MASKGOV_WEBHOOK_HOSTS = [host.lower() for host in listed("MASKGOV_WEBHOOK_HOSTS")]
if MASKGOV_EMAIL_URL := env.str("MASKGOV_EMAIL_URL", ""):
    vars().update(env.email_url("MASKGOV_EMAIL_URL"))
DEFAULT_FROM_EMAIL = env.str("MASKGOV_EMAIL_FROM", "maskgov@localhost")
MASKGOV_HEARTBEAT_TIMEOUT_SECONDS = env.float("MASKGOV_HEARTBEAT_TIMEOUT_SECONDS", 30)
if not 5 <= MASKGOV_HEARTBEAT_TIMEOUT_SECONDS <= 3600:
    raise ImproperlyConfigured("MASKGOV_HEARTBEAT_TIMEOUT_SECONDS must be from 5 to 3600.")
MASKGOV_ANSWER_SECONDS = env.float("MASKGOV_ANSWER_SECONDS", 15)
if not 0 < MASKGOV_ANSWER_SECONDS <= 600:
    raise ImproperlyConfigured("MASKGOV_ANSWER_SECONDS must be above 0, and at most 600.")

INSTALLED_APPS = [
    "maskgov",
    "runs",
    "runs.delphix.server",
    "rules",
    "connections",
    "governance",
    "maskgov.admin_config.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "governance.web.middleware.door_middleware",
    "allauth.account.middleware.AccountMiddleware",
    "governance.signin.sessions.SessionRules",
    "governance.web.middleware.RefusalPages",
]
ROOT_URLCONF = "maskgov.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "maskgov.navigation.frame",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

DATABASES: dict[str, dict[str, Any]] = (
    {"default": env.db_url("DATABASE_URL")}
    if env.str("DATABASE_URL", "")
    else {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": str(MASKGOV_HOME / "maskgov.sqlite3")}}
)
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["CONN_MAX_AGE"] = 60  # opening it means reading its whole schema
    # A transaction that starts as a reader cannot wait its turn to write.
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        "init_command": "PRAGMA journal_mode=WAL",
    }
else:
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 10)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

CACHES = {"default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "governance_cache"}}

TIME_ZONE = env.str("MASKGOV_TIME_ZONE", "UTC")
FORMAT_MODULE_PATH = "maskgov.formats"

DATA_UPLOAD_MAX_MEMORY_SIZE = 20 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 100_000  # a rules page with 1,600 columns, or with thousands of paths

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["governance.web.rest.TokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["governance.web.rest.RolePermission"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "governance.web.rest.AlwaysJson",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "governance.web.rest.Paging",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "governance.web.rest.explain_refusal",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "maskgov",
    "DESCRIPTION": "Send `Authorization: Token …`. A refusal is a 4xx whose `problems` name each cause.",
    "VERSION": __version__,
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": [],  # it would name each enum after one of the fields that use it
    "SERVE_INCLUDE_SCHEMA": False,
}

CELERY_BROKER_URL = env.str("CELERY_BROKER_URL", "")
if CELERY_BROKER_URL.startswith(("redis", "sentinel")):
    try:
        require_extra("redis")
    except Refusal as refusal:
        raise ImproperlyConfigured(str(refusal)) from None
CELERY_BROKER_USE_SSL = broker_tls(CELERY_BROKER_URL)
if not CELERY_BROKER_URL:
    _queue = str(private_folder(MASKGOV_HOME / "queue"))
    CELERY_BROKER_TRANSPORT = "maskgov.folder_broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"data_folder_in": _queue, "data_folder_out": _queue, "polling_interval": 0.05}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_MAX_LOOP_INTERVAL = 0.5  # it hears SIGTERM only between sleeps
CELERY_BEAT_SCHEDULE = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds}}
    for task, seconds in {
        "runs.tasks.sweep": 5,
        "runs.tasks.watch_streams": 5,
        "runs.tasks.check_schedules": 5,
        "runs.tasks.deliver": 2,
        "runs.tasks.remind": 600,
        "runs.tasks.delete_due_dumps": 30,
        "rules.tasks.sweep_scans": 5,
        "connections.tasks.forget_errands": 600,
        "governance.tasks.clear_sessions": 3600,
    }.items()
}
