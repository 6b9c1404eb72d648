"""Runs a command as Django does, but offers only maskgov's own."""

import textwrap
from pathlib import Path

from django.conf import settings
from django.core.management import ManagementUtility, find_commands, load_command_class

from maskgov.client import COMMANDS

_SWITCHED_OFF = {"changepassword", "createsuperuser"}


class Utility(ManagementUtility):
    def main_help_text(self, commands_only: bool = False) -> str:
        installed = set(find_commands(str(Path(__file__).parent))) - _SWITCHED_OFF
        names = sorted(installed | set(COMMANDS))
        if commands_only:
            return "\n".join(names)
        lines = [f"Usage: {self.prog_name} COMMAND [OPTIONS]", ""]
        width = max(map(len, names))
        for name in names:
            label = f"  {name:<{width}}  "
            if name in installed:
                # Commands cannot be loaded under settings that are wrong.
                summary = load_command_class("maskgov", name).help if settings.configured else ""
            else:
                summary = COMMANDS[name].summary
            lines.append(textwrap.fill(label + summary, 100, subsequent_indent=" " * len(label)))
        lines += ["", f"For a command's options: {self.prog_name} help COMMAND"]
        if self.settings_exception:
            lines.append(f"No command can run until this is corrected: {self.settings_exception}")
        return "\n".join(lines)
