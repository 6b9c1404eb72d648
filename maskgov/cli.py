"""This is the entry point of the `maskgov` command."""

import os
import sys
from io import TextIOWrapper
from pathlib import Path

from maskgov import __version__
from maskgov.client import COMMANDS


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "maskgov.settings")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may be outside the terminal's encoding
    if sys.argv[1:] in (["version"], ["--version"]):
        sys.stdout.write(f"{__version__}\n")
        return
    name, *arguments = sys.argv[1:] or ["help"]
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    command = COMMANDS.get(name)
    if command and command.is_wanted(arguments):
        sys.exit(command.execute(arguments))
    if sys.argv[1:2] == ["demo"]:
        _use_demo_installation()
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured

    from maskgov.management.utility import Utility

    try:
        settings.INSTALLED_APPS  # noqa: B018  # Django would hide a wrong setting behind "Unknown command"
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    Utility(sys.argv).execute()


def _use_demo_installation() -> None:
    """The demo has a home of its own, so that its users and runs never reach a real installation."""
    home = os.environ.get("MASKGOV_HOME")
    folder = (Path(home, "demo").expanduser() if home else Path(".demo")).resolve()
    for name in [
        name for name in os.environ if name.startswith("MASKGOV_") or name in ("DATABASE_URL", "CELERY_BROKER_URL")
    ]:
        del os.environ[name]
    os.environ |= {"MASKGOV_HOME": str(folder / "home"), "MASKGOV_FILE_ROOTS": str(folder / "files")}
