"""Seals every stored secret under a new master key."""

from allauth.mfa.models import Authenticator
from django.conf import settings

from connections.models import Connection
from connections.opening import PASSWORD_PURPOSE
from governance.audit.chain import audited, record
from governance.models import User
from governance.roles import Permission, require
from governance.secrets.references import secret_named_by
from governance.secrets.sealing import reseal
from governance.secrets.ties import KEYS, Tie
from governance.signin.adapters import AUTHENTICATOR_PURPOSE
from rules.models.keys import KEY_PURPOSE, MaskingKey
from runs.models.notifications import WEBHOOK_PURPOSE, Webhook


@audited()
def reseal_secrets(*, actor: User, new_key: str) -> int:
    """Seal all stored secrets under the new key, or none of them. Return how many there are."""
    require(actor, Permission.MANAGE_KEYS)
    keys = list(MaskingKey.objects.all())
    connections = list(Connection.objects.exclude(sealed_password=""))
    authenticators = list(Authenticator.objects.all())
    for key in keys:
        key.sealed_secret = reseal(key.sealed_secret, new_key, purpose=KEY_PURPOSE)
        key.save(update_fields=["sealed_secret"])
    for connection in connections:
        connection.sealed_password = reseal(connection.sealed_password, new_key, purpose=PASSWORD_PURPOSE)
        connection.save(update_fields=["sealed_password"])
    for authenticator in authenticators:
        for name in {"secret", "seed"} & set(authenticator.data):
            authenticator.data[name] = reseal(authenticator.data[name], new_key, purpose=AUTHENTICATOR_PURPOSE)
        authenticator.save(update_fields=["data"])
    webhooks = list(Webhook.objects.all())
    for hook in webhooks:
        hook.sealed_url, hook.sealed_secret = (
            reseal(s, new_key, purpose=WEBHOOK_PURPOSE) for s in (hook.sealed_url, hook.sealed_secret)
        )
        hook.save(update_fields=["sealed_url", "sealed_secret"])
    if settings.MASKGOV_MASTER_KEY.startswith("keyvault:"):  # it still opens older backups
        Tie.objects.get_or_create(secret=secret_named_by(settings.MASKGOV_MASTER_KEY), server=KEYS)
    count = len(webhooks) + len(keys) + len(connections) + len(authenticators)
    record("masterkey.rotated", actor=actor, subject="keys", secrets=count)
    return count
