"""Declares `nullify`, which replaces every value with NULL."""

from masking.columns import ColumnKind
from masking.options import BaseOptions
from masking.technique import Residue, Technique

NULLIFY = Technique(
    name="nullify",
    summary="Leaves the column without values.",
    reveals="Nothing.",
    example="Ida Quill",
    residue=Residue.NOTHING,
    accepts=frozenset(ColumnKind),
    options=BaseOptions,
    gives_null=True,
    mask=lambda values, options, context: values.clear(len(values)),
)
