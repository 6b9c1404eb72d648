import polars as pl

from masking.columns import ColumnKind, ColumnType
from masking.context import Context
from masking.examples import TypedRow
from masking.keys import KeyMaterial
from masking.step import MaskingStep

KEY = KeyMaterial(bytes(range(32)))


def mask(
    name,
    values,
    /,
    *,
    key=KEY,
    kind=ColumnKind.TEXT,
    width=None,
    subjects=None,
    max_length=None,
    row=None,
    limit=None,
    code_page="",
    **options,
):
    """A rule can read its own column as `value`, and those of `row`."""
    columns = {
        name: pl.Series(list(cells), dtype=pl.String) for name, cells in {"value": values, **(row or {})}.items()
    }
    subjects = None if subjects is None else pl.Series(subjects, dtype=pl.String)
    column = ColumnType(kind=kind, max_length=max_length, limit=limit)
    context = Context(key, column, width, subjects, TypedRow(columns), code_page=code_page)
    return MaskingStep.parse({"technique": name, **options}).apply(columns["value"], context).to_list()


def mask_one(name, value, /, **options):
    return mask(name, [value], **options)[0]
