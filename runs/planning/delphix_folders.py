"""Opens the folders through which files go to a Delphix engine and come back, each as a file store."""

from functools import cached_property
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from connections.models import Connection, Side
from connections.opening import (
    file_store,
)
from connections.stores.base import overlap
from connections.stores.files.options import SETTINGS
from connections.stores.files.store import FileStore
from governance.errors import Refusal
from runs.plan import Delphix, Endpoint

_TEMPLATES_DIALECT = {"format": "csv", "encoding": "utf-8", "separator": ",", "escape": "backslash", "header": "1"}
_OF_FILES = {setting.name for setting in SETTINGS}


class EngineFolders:
    def __init__(self, delphix: Delphix, source: Endpoint, run_id: int = 0) -> None:
        self._delphix = delphix
        self._settings = delphix.settings
        self._run_id = run_id
        declared = {name: value for name, value in parse_qsl(source.url.partition("?")[2]) if name in _OF_FILES}
        self._dialect = _TEMPLATES_DIALECT if self._settings.ExtractData else declared

    @cached_property
    def source(self) -> FileStore:
        return self._inside(self._delphix.share, self._settings.FileShareRootFolder, "Source")

    @cached_property
    def target(self) -> FileStore:
        return self._inside(self._delphix.share, self._settings.FileShareRootFolder, "Target")

    @cached_property
    def container(self) -> FileStore | None:
        """Return this run's own folder in the staging container, if the plan has a container."""
        if not (container := self._delphix.container):
            return None
        # In the template the folder starts with the container's name, which a connection has in its address.
        address = urlsplit(container.url)
        folder = self._settings.ContainerRootFolder
        first, _, rest = folder.partition("/")
        is_named = first.lower() == address.hostname and not address.path.strip("/")
        return self._inside(container, rest if is_named else folder, f"maskgov-run-{self._run_id}")

    def _inside(self, planned: Endpoint, *folders: str) -> FileStore:
        """Open a folder of the planned place. The connection's secret is used only if it still leads there."""
        namesakes = Connection.objects.filter(name=planned.name)
        connection = next((one for one in namesakes if Endpoint.of(one).in_words == planned.in_words), Connection())
        place, _, query = planned.url.partition("?")
        options = {name: value for name, value in parse_qsl(query) if name not in _OF_FILES} | self._dialect
        path = "/".join([place.rstrip("/"), *map(quote, filter(None, folders))])
        connection.url = f"{path}?{urlencode(options)}".removesuffix("?")
        return file_store(connection)

    def check(self, source_identity: str, target_identity: str) -> str:
        """Refuse folders that would expose originals or overwrite a source, and return the identity of `Target`."""
        extracts, output = (store.probe(as_target=True).identity for store in (self.source, self.target))
        written = {self.target: output}
        if self._settings.ExtractData:
            written[self.source] = extracts
        if not self._settings.ExtractData and extracts != source_identity:
            raise Refusal(
                f"With ExtractData false, the files in {self.source.place} are the source. Add that folder as a "
                "source whose address ends in ?escape=backslash, and make it the job's."
            )
        if self.container:
            staged = self.container.probe(as_target=True).identity
            written[self.container] = staged
            if overlap(staged, extracts) or overlap(staged, output):
                raise Refusal("The container is inside Source or Target. Point it somewhere else.")
        known = Connection.objects.exclude(role=Side.STORAGE).values_list("identity", flat=True)
        for store, identity in written.items():
            if any(overlap(identity, other) for other in (source_identity, target_identity, *known)):
                raise Refusal(
                    f"{store.place} overlaps a source, which is never written, or a target, whose readers must not "
                    "see originals. Use another folder."
                )
        return output
