"""The `rotate_master_key` command seals all secrets under a new master key."""

import os
from typing import Any

from django.conf import settings
from django.utils import timezone

from governance.errors import Refusal
from governance.models import Pulse
from governance.queues import PULSE_TIMEOUT
from governance.roles import Permission, require
from maskgov.home import installation_key
from maskgov.management import base
from maskgov.master_key import reseal_secrets


class Command(base.ActingCommand):
    help = "Seals all secrets under a new master key. Stop maskgov first. If it is interrupted, run it again."

    def handle(self, *, username: str, **_: Any) -> None:
        actor = self.actor(username)
        is_in_file = "MASKGOV_NEW_MASTER_KEY" not in os.environ
        require(actor, Permission.MANAGE_KEYS)
        if Pulse.objects.filter(at__gte=timezone.now() - PULSE_TIMEOUT).exists():
            raise Refusal(
                "maskgov is running, or was a moment ago, with the old key. Stop it, and try again in a minute."
            )
        if is_in_file and "MASKGOV_MASTER_KEY" in os.environ:
            raise Refusal("The master key is in MASKGOV_MASTER_KEY. Give the new one in MASKGOV_NEW_MASTER_KEY.")
        # It is on disk before anything is sealed with it.
        count = reseal_secrets(actor=actor, new_key=installation_key(settings.MASKGOV_HOME, "new_master"))
        folder = settings.MASKGOV_HOME / "keys"
        if is_in_file:
            (folder / "new_master.key").replace(folder / "master.key")
        step = f"Back up {folder / 'master.key'}" if is_in_file else "Set MASKGOV_MASTER_KEY to it everywhere"
        self.stdout.write(f"Secrets sealed under the new key: {count}. {step}, then start maskgov.")
