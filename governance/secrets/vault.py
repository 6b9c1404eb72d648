"""Reads secrets from Azure Key Vault."""

import os
import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from django.conf import settings

from governance.errors import Refusal, TransientRefusal
from governance.extras import require_extra
from governance.time_limit import in_time, socket_seconds, too_slow

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential
    from azure.core.exceptions import AzureError

EXAMPLE = "keyvault:https://NAME.vault.azure.net/secrets/SECRET"
_ADDRESS = re.compile(
    r"(?:https://)?([a-z0-9.-]+(?::\d{1,5})?)/secrets/([a-z0-9-]{1,127})(?:/([a-z0-9]{1,64}))?/?"
    r"(?:\?api-version=[a-z0-9.-]+)?"
)


@dataclass(frozen=True)
class VaultSecret:
    """This is a secret's address in a vault. It is in lower case, since a vault ignores the case of names."""

    host: str
    name: str
    version: str = ""

    @classmethod
    def at(cls, address: str) -> Self | None:
        found = _ADDRESS.fullmatch(address.strip().lower())
        return cls(found[1].removesuffix(":443"), found[2], found[3] or "") if found else None

    def __str__(self) -> str:
        return f"keyvault:https://{self.host}/secrets/{self.name}/{self.version}".removesuffix("/")

    def check_listed(self) -> None:
        listed = (vault.lower().removeprefix("https://").rstrip("/") for vault in settings.MASKGOV_VAULTS)
        if self.host not in [vault.removesuffix(":443") for vault in listed]:
            raise Refusal(f"{self.host} is not an allowed vault. The operator can add it to MASKGOV_VAULTS.")

    def fetch(self) -> str:
        require_extra("keyvault")
        from azure.core.exceptions import AzureError
        from azure.keyvault.secrets import SecretClient

        self.check_listed()
        credential = _credential(settings.MASKGOV_VAULT_LOGIN)

        def read() -> str | None:
            with SecretClient(f"https://{self.host}", credential, permit_redirects=False, **_no_waiting()) as client:
                return client.get_secret(self.name, self.version or None).value

        try:
            value = in_time(read)
        except TimeoutError:
            raise TransientRefusal(too_slow(f"The vault {self.host} or its log-in service")) from None
        except AzureError as error:
            raise self._explain(error) from None
        except (ValueError, AttributeError, TypeError):
            # It asked for a token that is meant for another service, or sent some other document.
            raise Refusal(self._not_a_vault) from None
        if not isinstance(value, str):
            raise Refusal(self._not_a_vault)
        return value

    @property
    def _not_a_vault(self) -> str:
        return f"{self.host} does not answer as a Key Vault does. Check the address."

    def _explain(self, error: "AzureError") -> Refusal:
        from azure.core.exceptions import (
            ClientAuthenticationError,
            IncompleteReadError,
            ServiceRequestError,
            ServiceResponseError,
        )
        from azure.identity import CredentialUnavailableError
        from requests.exceptions import SSLError

        is_log_in = isinstance(error, ClientAuthenticationError)
        place = f"The log-in service of the vault {self.host}" if is_log_in else f"The vault {self.host}"
        cause = error.__cause__ if is_log_in else error
        status = getattr(cause, "status_code", None) or getattr(error, "status_code", None) or 0
        if isinstance(cause, ServiceRequestError | ServiceResponseError | IncompleteReadError):
            if isinstance(cause.inner_exception, SSLError) and "CERTIFICATE" in str(cause):
                return Refusal(
                    f"{place} has a certificate that is not trusted. The operator can set REQUESTS_CA_BUNDLE."
                )
            return TransientRefusal(
                f"{place} could not be reached. Check the address and any firewall, or try again later."
            )
        if _is_busy(status):
            return TransientRefusal(f"{place} is busy or out of order ({status}). Try again later.")
        if isinstance(error, CredentialUnavailableError):
            return Refusal(
                f"maskgov has no identity with which to log in to the vault {self.host}. The operator can set "
                "AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or MASKGOV_VAULT_LOGIN."
            )
        if is_log_in:
            return Refusal(
                f"The vault {self.host} refused maskgov's log-in. The operator must check its tenant and client."
            )
        causes = {
            403: f"{place} does not let maskgov read {self.name}. Give maskgov's identity the role Key Vault Secrets "
            "User, and check the vault's firewall and that the secret is enabled.",
            404: f"{place} has no secret {self.name}{' of that version' if self.version else ''}. "
            "Correct the reference.",
        }
        return Refusal(causes.get(status, self._not_a_vault))


def _is_busy(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _no_waiting() -> dict[str, Any]:
    """Return the SDK's options for no retries: someone is waiting, or a run will try again by itself."""
    return {"retry_total": 0, "connection_timeout": socket_seconds(), "read_timeout": socket_seconds()}


def _raise_if_busy(exchange: Any) -> None:
    """Raise the status of a log-in service's outage, which the SDK would report as a refused log-in."""
    if _is_busy(exchange.http_response.status_code):
        exchange.http_response.raise_for_status()


@cache
def _credential(login: str) -> "TokenCredential":
    """Return the one credential that the operator chose. The machine's own identity is never tried as a fallback."""
    from azure import identity

    try:
        if login == "managed_identity":
            client_id = os.environ.get("AZURE_CLIENT_ID")
            return identity.ManagedIdentityCredential(client_id=client_id, read_timeout=socket_seconds())
        return identity.EnvironmentCredential(
            disable_instance_discovery=True, raw_response_hook=_raise_if_busy, **_no_waiting()
        )
    except (ValueError, TypeError, OSError):
        raise Refusal(
            "maskgov's log-in to vaults is not set up correctly. The operator must check AZURE_TENANT_ID, "
            "AZURE_CLIENT_ID, AZURE_AUTHORITY_HOST and any file in AZURE_CLIENT_CERTIFICATE_PATH."
        ) from None
