"""The `adduser` command adds a user, or resets one."""

import sys
from argparse import ArgumentParser
from typing import Any

from governance.audit.chain import audited
from governance.errors import Refusal
from governance.models import User
from governance.roles import Role
from governance.services import random_password, restore_access, save_user
from governance.signin.tokens import USUAL_DAYS, issue_token
from maskgov.management import base


class Command(base.Command):
    help = "Adds a user, and prints their password and, if asked, an API token."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", action="append", required=True, choices=Role.values, help="may repeat")
        parser.add_argument("--token", action="store_true", help="print an API token as the last line")
        parser.add_argument("--preview", action="store_true", help="let an engineer preview real rows")
        parser.add_argument("--email", default="")
        parser.add_argument("--password-stdin", action="store_true", help="read the password instead of making one up")
        parser.add_argument(
            "--reset",
            action="store_true",
            help="give an existing user these roles and a new password; remove their authenticator and tokens",
        )

    def handle(
        self,
        *,
        name: str,
        role: list[str],
        token: bool,
        email: str,
        password_stdin: bool,
        preview: bool,
        reset: bool,
        **_: Any,
    ) -> None:
        password = sys.stdin.readline().rstrip("\r\n") if password_stdin else random_password()
        if not password:
            raise Refusal("Standard input held no password. Give one, or leave --password-stdin out.")
        with audited():
            old = User.objects.filter(username=name).first() or User()
            if old.pk and not reset:
                raise Refusal(
                    f"There is already a user {name}. Add --reset to give them these roles and a new password."
                )
            user = save_user(
                actor=None,
                username=name,
                roles=role,
                email=email or old.email,
                full_name=old.full_name,
                password=password,
                may_preview=preview,
            )
            if old.pk:
                restore_access(actor=None, user=user, remove_authenticator=True)
            text = issue_token(user=user, name="made by adduser")[1] if token else None
        self.stdout.write(
            f"{user} is {' and '.join(user.roles)}." + ("" if password_stdin else f" Password: {password}")
        )
        if text:
            self.stdout.write(f"API token, good for {USUAL_DAYS} days and shown only now:\n{text}")
