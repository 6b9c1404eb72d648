"""Fetches a pull's file, from where an earlier try stopped, and checks it against the evidence."""

import hashlib
import time
from pathlib import Path
from typing import Any, BinaryIO

import requests
from tqdm import tqdm

from governance.errors import Refusal, TransientRefusal
from maskgov.client.api import ApiClient
from maskgov.client.pull.offers import DumpFile

_CHUNK_BYTES = 2**16
_MOST_FRUITLESS_TRIES = 4
_SILENT_SECONDS = 60


def progress_bar(doing: str, total: int, done: int = 0) -> "tqdm[Any]":
    return tqdm(desc=doing, total=total, initial=done, unit="B", unit_scale=True, leave=False, disable=None)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(client: ApiClient, pull: str, dump: DumpFile, path: Path) -> None:
    with path.open("ab") as file, progress_bar("Downloading", dump.size, file.tell()) as bar:
        fruitless = 0
        while (start := file.tell()) < dump.size:
            if fruitless == _MOST_FRUITLESS_TRIES:
                raise TransientRefusal(f"The download keeps breaking off after {start:,} of {dump.size:,} bytes.")
            time.sleep(fruitless)
            _fetch_rest(client, pull, file, dump.size, bar)
            fruitless = 0 if file.tell() > start else fruitless + 1
    if path.stat().st_size != dump.size or sha256_of(path) != dump.sha256:
        raise Refusal(
            "The downloaded file is not the one that the evidence describes, so it was not used. "
            "Pull again, and tell whoever runs maskgov if this repeats."
        )


def _fetch_rest(client: ApiClient, pull: str, file: BinaryIO, size: int, bar: "tqdm[Any]") -> None:
    headers = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
    with client.send("GET", f"pulls/{pull}/file/", headers=headers, stream=True, patience=_SILENT_SECONDS) as answer:
        if answer.status_code != requests.codes.partial_content:  # a proxy may drop the range
            file.seek(0)
            file.truncate()
        try:
            for chunk in answer.iter_content(_CHUNK_BYTES):
                file.write(chunk)
                bar.update(file.tell() - bar.n)
                if file.tell() > size:
                    return
        except requests.RequestException:
            return
