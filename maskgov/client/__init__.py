"""These commands need no installation: they load no Django, keep nothing in MASKGOV_HOME, and run on any system.

Each is a module with `add_arguments(parser)` and `handle(options)`, and raises `Refusal` to exit with 1.
"""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from governance.errors import Refusal

_INTERRUPTED = 130


def names_a_server(arguments: list[str]) -> bool:
    """Tell whether a command that can also act on this installation is meant for another server."""
    names = {argument.partition("=")[0] for argument in arguments}
    return "--url" in names or (bool(os.environ.get("MASKGOV_SERVER")) and "--as" not in names)


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    is_wanted: Callable[[list[str]], bool] = lambda arguments: True
    """Where this is false of the arguments, the installation's command of the same name runs instead."""

    def execute(self, arguments: list[str]) -> int:
        """Run the command, and return its exit status."""
        module = import_module(f"{__name__}.{self.name}")
        parser = ArgumentParser(f"maskgov {self.name}", description=self.summary)
        module.add_arguments(parser)
        try:
            module.handle(vars(parser.parse_intermixed_args(arguments)))
        except Refusal as refusal:
            print(refusal, file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return _INTERRUPTED
        return 0


COMMANDS = {
    command.name: command
    for command in [
        Command("apply", "Applies a policy document on a maskgov server: all of it or none.", names_a_server),
        Command("plan", "Checks a policy against a database's tables, and proposes the rules that it lacks."),
        Command("pull", "Brings a job's latest copy into your own database or a file, or destroys it there."),
        Command("run", "Requests a run on a maskgov server.", names_a_server),
    ]
}
