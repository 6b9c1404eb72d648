"""The product's own settings, in a throwaway home."""

import atexit
import os
import shutil
import tempfile

_home = tempfile.mkdtemp(prefix="maskgov-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
for _name in [name for name in os.environ if name in ("DATABASE_URL", "CELERY_BROKER_URL") or name.endswith("_KEY")]:
    del os.environ[_name]
os.environ["MASKGOV_HOME"] = _home

from maskgov.settings import *  # noqa: E402, F403

# A file, because a run's heartbeat has a connection of its own.
DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}  # noqa: F405
DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
