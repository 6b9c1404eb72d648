import secrets
from functools import partial

from tests.support.emulators import ACCOUNT, KEY, client_of, endpoint_of
from tests.support.places.files import CsvPlace, ParquetPlace

LOG_INS = {"s3": "test:dummy/Secret+1@", "gs": "", "az": f"{ACCOUNT}:{KEY}@"}


class Prefix:
    """A folder in a new bucket, which connections may use."""

    def __init__(self, scheme, settings, *, exists=True):
        self.files, self.bucket = client_of(scheme), f"bucket-{secrets.token_hex(4)}"
        self.root, self.query = f"{self.bucket}/our files", f"?endpoint={endpoint_of(scheme)}"
        self.url = f"{scheme}://{LOG_INS[scheme]}{self.root}{self.query}" + "&project=test" * (scheme == "gs")
        self.allowed = f"{scheme}://{f'{ACCOUNT}@' * (scheme == 'az')}{self.root}{self.query}"
        settings.MASKGOV_BUCKET_ROOTS = [*settings.MASKGOV_BUCKET_ROOTS, self.allowed]
        if exists:
            self.files.mkdir(self.bucket)

    def write(self, name, content):
        self.files.pipe_file(f"{self.root}/{name}", content)

    def read(self, name):
        return self.files.cat_file(f"{self.root}/{name}")

    def contents(self):
        return {key.removeprefix(f"{self.root}/"): self.files.cat_file(key) for key in self.files.find(self.bucket)}


def in_bucket(scheme, kind, request):
    place = kind(request)
    place.folder = Prefix(scheme, request.getfixturevalue("settings"))
    place.url = place.folder.url
    return place


KINDS = {
    "s3": partial(in_bucket, "s3", ParquetPlace),
    "gcs": partial(in_bucket, "gs", CsvPlace),
    "azure": partial(in_bucket, "az", CsvPlace),
}
