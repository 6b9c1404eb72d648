import os
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode

from connections.stores.access import AccessPolicy
from connections.stores.address import Address, AddressField
from connections.stores.base import Probe
from connections.stores.files.options import SETTINGS, FileOptions, contents_of
from connections.stores.files.places.base import explaining
from connections.stores.files.places.folder import Folder, allowed_folder
from connections.stores.files.store import FileStore
from governance.errors import Refusal


class FolderStore(FileStore):
    schemes = ("file",)
    label = "Files in a folder"
    example = "file:///path/to/folder"
    settings = (AddressField("path", "Folder", is_required=True), *SETTINGS)
    secret_label = ""
    all_or_nothing = (
        "Files are written in a hidden folder, then moved into place under a journal that can undo the moves."
    )

    @classmethod
    def parse(cls, url: str, access: AccessPolicy) -> Address:
        path, options = cls._split(url)
        FileOptions.of(options)
        allowed_folder(path, access)
        return Address(path.as_uri() + (f"?{urlencode(sorted(options.items()))}" if options else ""))

    @classmethod
    def describe(cls, url: str) -> str:
        return f"{contents_of(url)} in {cls._split(url)[0]}"

    @classmethod
    def _split(cls, url: str) -> tuple[Path, dict[str, str]]:
        place, _, query = url.partition("?")
        path = place if place.startswith("/") else unquote(place[len("file://") :])
        if not (place.startswith("/") or place.lower().startswith("file:///")) or "\0" in path:
            raise Refusal(f"A folder's address must look like {cls.example}, with three slashes.")
        return Path(path), dict(parse_qsl(query))

    @property
    def place(self) -> Folder:
        return Folder(allowed_folder(self._split(self.url)[0], self._access))

    @property
    def options(self) -> FileOptions:
        return FileOptions.of(self._split(self.url)[1])

    def probe(self, *, as_target: bool) -> Probe:
        folder = self.place.path
        with explaining(f"Opening {folder}"):
            nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise Refusal(f"{nearest} is a file. Point the connection at a folder.")
        if nearest != folder and not (as_target and nearest == folder.parent):
            raise Refusal(
                f"The folder {folder.parent if as_target else folder} does not exist. "
                "Create it, or correct the address."
            )
        verb = "write" if as_target else "read"
        if not os.access(nearest, os.R_OK | os.X_OK | (os.W_OK if as_target else 0)):
            raise Refusal(f"The user that runs maskgov may not {verb} {nearest}. Change the folder's permissions.")
        summary = (
            f"maskgov can {verb} {folder}." if nearest == folder else f"{folder} will be created by the first run."
        )
        return Probe(f"file:{str(folder).rstrip('/')}/", summary)
