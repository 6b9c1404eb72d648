"""What the three clouds share: the operator's limits, and the test of a connection."""

import re
from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlsplit

from connections.stores.access import AccessPolicy
from connections.stores.address import Address, AddressField
from connections.stores.base import Probe
from connections.stores.files.bucket_address import BucketAddress
from connections.stores.files.options import SETTINGS, FileOptions, contents_of
from connections.stores.files.places.bucket import Bucket
from connections.stores.files.places.cloud_errors import Denied, check_reachable, translating
from connections.stores.files.places.objects import Objects
from connections.stores.files.store import FileStore
from governance.errors import Refusal

_CLOUDS = r"\.(?:amazonaws\.com|googleapis\.com|core\.windows\.net)(?::443)?$"
_PLAIN_OPTIONS = ("region", "project", "location")


def bucket_settings(bucket: str, *own: AddressField) -> tuple[AddressField, ...]:
    return (
        AddressField("host", bucket, is_required=True),
        AddressField("path", "Folder", f"Inside the {bucket.lower()}."),
        *own,
        AddressField("endpoint", "Endpoint", "Only for another service than the usual one. The operator must list it."),
        *SETTINGS,
    )


class BucketStore(FileStore):
    all_or_nothing = (
        "Objects are written under hidden names, then copied into place under a journal that can undo the copies."
    )
    user_pattern: ClassVar[str]

    @classmethod
    @abstractmethod
    def _usual_endpoint(cls, address: BucketAddress) -> str: ...

    @abstractmethod
    def _connect(self, *, as_server: bool) -> Any:
        """Return an fsspec file system. With neither a secret nor `as_server`, it must look for no credentials."""

    @abstractmethod
    def _make_bucket(self) -> None: ...

    def _ask_for_bucket(self) -> None:
        self._files.info(self._address.bucket)

    @classmethod
    def _checked(cls, url: str) -> tuple[BucketAddress, FileOptions]:
        address = BucketAddress.of(url, cls.example)
        own = {setting.name for setting in cls.settings if setting not in SETTINGS} - {"user", "host", "path"}
        if not re.fullmatch(cls.user_pattern, address.user):
            raise Refusal(f"The address must look like {cls.example}. Check what stands before the @.")
        for name in _PLAIN_OPTIONS:
            if not re.fullmatch("[A-Za-z0-9-]{1,63}", address.options.get(name, "absent")):
                raise Refusal(f"The {name} may have only letters, digits and hyphens.")
        return address, FileOptions.of(address.options, sorted(own))

    @classmethod
    def _allowed(cls, url: str, access: AccessPolicy) -> BucketAddress:
        address = cls._checked(url)[0]
        if not address.is_under(access.bucket_roots):
            raise Refusal(
                "The bucket, with its folder and any account or endpoint, must be under one that MASKGOV_FILE_ROOTS "
                f"lists. Have the operator add it, as in {cls.example}."
            )
        return address

    @classmethod
    def _endpoint_of(cls, address: BucketAddress) -> str:
        return address.options.get("endpoint") or cls._usual_endpoint(address)

    @classmethod
    def parse(cls, url: str, access: AccessPolicy) -> Address:
        address = cls._allowed(url, access)
        parts = urlsplit(cls._endpoint_of(address))
        port = "" if re.search(r":\d+$", parts.netloc) else ":443" if parts.scheme == "https" else ":80"
        return Address(address.url, address.secret, parts.netloc + port)

    @classmethod
    def describe(cls, url: str) -> str:
        address = BucketAddress.of(url)
        return f"{contents_of(url)} in {address.root} at {urlsplit(cls._endpoint_of(address)).netloc}"

    @cached_property
    def _address(self) -> BucketAddress:
        return self._allowed(self.url, self._access)

    @property
    def options(self) -> FileOptions:
        return self._checked(self.url)[1]

    @cached_property
    def _files(self) -> Any:
        with translating("Logging in"):
            return self._connect(as_server=not self._password and self._address.is_under(self._access.identity_roots))

    @property
    def _shown(self) -> str:
        return f"{self._address.scheme}://{self._address.root}"

    @property
    def place(self) -> Bucket:
        return Bucket(Objects(self._files, self._address.root, self._shown), self._has_bucket, self._create_bucket)

    def _has_bucket(self) -> bool:
        try:
            with translating(f"Opening {self._shown}"):
                try:
                    self._ask_for_bucket()
                except FileNotFoundError:
                    return False
        except Denied:
            pass  # a log-in may be allowed its objects, and nothing of the bucket itself
        return True

    def _create_bucket(self) -> None:
        with translating(f"Creating the bucket {self._address.bucket}"):
            self._make_bucket()

    def probe(self, *, as_target: bool) -> Probe:
        """Test the bucket without writing to it, since it may yet turn out to be a source."""
        place = self.place
        endpoint = self._endpoint_of(self._address)
        check_reachable(endpoint)
        # A cloud has many names, such as one for each region, and the same buckets under all.
        service = self._usual_endpoint(self._address) if re.search(_CLOUDS, endpoint) else endpoint
        identity = f"{self._address.scheme}:{service.partition('://')[2]}/{self._address.root}/"
        if not place.exists():
            if not as_target:
                raise Refusal(f"The bucket {self._address.bucket} does not exist. Create it, or correct the address.")
            return Probe(identity, f"The bucket {self._address.bucket} will be created by the first run.")
        try:
            place.files(".maskgov-test")
        except Refusal as refusal:
            if self._password or refusal.is_transient or self._address.is_under(self._access.identity_roots):
                raise
            raise Refusal(
                f"{self._shown} needs a log-in. Give the connection a key, or have the operator list the bucket in "
                "MASKGOV_CLOUD_IDENTITY."
            ) from None
        caveat = " Only a run can show that it may write." if as_target else ""
        return Probe(identity, f"maskgov can list {self._shown}.{caveat}")
