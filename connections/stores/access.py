"""The operator's limits on what connections may use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class AccessPolicy:
    """What the operator lets connections use."""

    file_roots: Sequence[Path] = ()
    own_paths: Sequence[Path] = ()
    bucket_roots: Sequence[str] = ()
    """The allowed buckets and prefixes as the operator wrote them, such as s3://exports/masked."""
    identity_roots: Sequence[str] = ()
    """The buckets in which a connection without a secret may use the server's own cloud identity."""
    trusted_keys: Sequence[str] = ()
    """The public keys whose trails count as masked. The first is the installation's own."""
    sign: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Signs a document, by adding `public_key` and `signature`."""
    is_genuine: Callable[[dict[str, Any]], bool] = lambda document: False
    """Tells whether a document is unchanged since the key that it names signed it."""
