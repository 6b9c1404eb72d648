"""Declares `keep`, which copies a value unchanged."""

from masking.columns import ColumnKind
from masking.options import BaseOptions
from masking.technique import Residue, Technique

KEEP = Technique(
    name="keep",
    summary="Copies the value as it is.",
    reveals="Everything.",
    example="Ida Quill",
    residue=Residue.ALL,
    accepts=frozenset(ColumnKind),
    options=BaseOptions,
    one_to_one=True,
    trims=False,
    is_scanned=True,
    mask=lambda values, options, context: values,
)
