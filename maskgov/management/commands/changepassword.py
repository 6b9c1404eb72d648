"""Switches off Django's `changepassword`, which would change a password without an audit event."""

from maskgov.management.commands.createsuperuser import Command as Command
