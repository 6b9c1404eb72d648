"""Amazon S3, Google Cloud Storage and Azure Blob Storage."""

import asyncio
import json
import os
import re
from typing import Any

from connections.stores.address import AddressField
from connections.stores.files.bucket_address import BucketAddress
from connections.stores.files.bucket_store import BucketStore, bucket_settings
from governance.errors import Refusal
from governance.extras import require_extra

# A cached listing would hide another run's lease, and a cached instance would keep a secret.
_UNCACHED = {"use_listings_cache": False, "skip_instance_cache": True}


class S3Store(BucketStore):
    schemes = ("s3",)
    label = "Amazon S3"
    example = "s3://bucket/folder"
    secret_label = "Secret access key"  # noqa: S105
    user_pattern = r"[\w.+=-]*"
    settings = bucket_settings(
        "Bucket", AddressField("user", "Access key ID"), AddressField("region", "Region", "Such as eu-west-1.")
    )

    @classmethod
    def _usual_endpoint(cls, address: BucketAddress) -> str:
        return "https://s3.amazonaws.com"

    def _connect(self, *, as_server: bool) -> Any:
        require_extra("s3")
        from s3fs import S3FileSystem

        address = self._address
        if bool(address.user) != bool(self._password):
            raise Refusal("An S3 log-in needs both an access key ID and its secret access key. Give both, or neither.")
        return S3FileSystem(
            anon=not self._password and not as_server,
            key=address.user or None,
            secret=self._password or None,
            token=None,
            endpoint_url=address.options.get("endpoint"),
            client_kwargs={"region_name": address.options.get("region", "us-east-1")},
            # The mode "auto" would ask the metadata address for a region.
            config_kwargs={"defaults_mode": "legacy", "ignore_configured_endpoint_urls": True},
            **_UNCACHED,
        )

    def _make_bucket(self) -> None:
        region = self._address.options.get("region", "us-east-1")
        where = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        self._files.call_s3("create_bucket", Bucket=self._address.bucket, **where)


class GcsStore(BucketStore):
    schemes = ("gs", "gcs")
    label = "Google Cloud Storage"
    example = "gs://bucket/folder"
    secret_label = "Service account key (JSON)"  # noqa: S105
    user_pattern = ""
    settings = bucket_settings(
        "Bucket",
        AddressField("project", "Project", "In which a missing bucket is created. Usually the key's own."),
        AddressField("location", "Location", "Of a bucket that is created, such as europe-west1."),
    )

    @classmethod
    def _usual_endpoint(cls, address: BucketAddress) -> str:
        return "https://storage.googleapis.com"

    def _connect(self, *, as_server: bool) -> Any:
        # Its telemetry asks the metadata address, and its gRPC client ignores the endpoint.
        os.environ.update(GCSFS_NO_TELEMETRY="1", GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false")
        require_extra("gcs")
        import google.auth
        from gcsfs.core import GCSFileSystem

        scopes = ["https://www.googleapis.com/auth/devstorage.full_control"]
        if self._password:
            log_in, project = self._key(scopes)
        elif as_server:
            log_in, project = google.auth.default(scopes)
        else:
            log_in = "anon"
            project = ""
        return GCSFileSystem(
            project=self._address.options.get("project") or project or "",
            token=log_in,
            endpoint_url=self._endpoint_of(self._address),
            default_location=self._address.options.get("location"),
            requests_timeout=300,
            **_UNCACHED,
        )

    def _key(self, scopes: list[str]) -> tuple[Any, Any]:
        """Return credentials that sign their own tokens. A host or a program that the key names is never used."""
        from google.oauth2.service_account import Credentials

        try:
            key = json.loads(self._password)
            needed = {name: key[name] for name in ("client_email", "private_key", "private_key_id")}
            info = needed | {"token_uri": "https://oauth2.googleapis.com/token"}
            credentials = Credentials.from_service_account_info(info, scopes=scopes, always_use_jwt_access=True)
            return credentials, key.get("project_id")
        except (ValueError, KeyError, TypeError):
            raise Refusal("The secret is not a service account's key. Paste the whole of its JSON file.") from None

    def _ask_for_bucket(self) -> None:
        self._files.call("GET", "b/{}", self._address.bucket)

    def _make_bucket(self) -> None:
        if not self._files.project:
            raise Refusal("The bucket does not exist. Create it, or name the project for it: ?project=my-project.")
        self._files.mkdir(self._address.bucket, iam_configuration={"uniformBucketLevelAccess": {"enabled": True}})


class AzureStore(BucketStore):
    schemes = ("az",)
    label = "Azure Blob Storage"
    example = "az://account@container/folder"
    secret_label = "Account key or SAS token"  # noqa: S105
    user_pattern = "[a-z0-9]{3,24}"
    settings = bucket_settings("Container", AddressField("user", "Storage account", is_required=True))

    @classmethod
    def _usual_endpoint(cls, address: BucketAddress) -> str:
        return f"https://{address.user}.blob.core.windows.net"

    def _connect(self, *, as_server: bool) -> Any:
        require_extra("azure")
        from adlfs import AzureBlobFileSystem
        from azure.identity.aio import DefaultAzureCredential

        account = self._address.user
        endpoint = self._endpoint_of(self._address)
        secret = self._password.strip()
        if re.fullmatch("[A-Za-z0-9+/]+={0,2}", secret):
            login = f";AccountName={account};AccountKey={secret}"
        elif "sig=" in secret and re.fullmatch(r"\??[\w%&=.:+/,-]+", secret):
            login = f";SharedAccessSignature={secret.lstrip('?')}"
        elif login := secret:
            raise Refusal("The secret is neither an account key nor a SAS token. Of a connection string, give the key.")
        connection = None if as_server else f"BlobEndpoint={endpoint}{login}"

        class Blobs(AzureBlobFileSystem):  # type: ignore[misc]
            def do_connect(self) -> None:
                """adlfs has just filled these from the server's environment."""
                self.connection_string = connection
                self.account_key = None
                self.sas_token = None
                super().do_connect()

            @classmethod
            def _strip_protocol(cls, path: str) -> str:
                """adlfs would cut a name at its first #."""
                return path.lstrip("/")

            async def _cp_file(self, path: str, to: str, **_: Any) -> None:
                """adlfs does not wait for a copy that the service has only begun."""
                await super()._cp_file(path, to)
                blob = self.service_client.get_blob_client(*self.split_path(to)[:2])
                while (status := (await blob.get_blob_properties()).copy.status) == "pending":
                    await asyncio.sleep(1)
                if status != "success":
                    raise ConnectionError

        return Blobs(
            account_name=account,
            account_host=endpoint.partition("://")[2],
            connection_string=connection,
            credential=DefaultAzureCredential() if as_server else None,
            anon=not as_server,
            **_UNCACHED,
        )

    def _make_bucket(self) -> None:
        self._files.mkdir(self._address.bucket)
