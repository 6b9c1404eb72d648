import polars as pl

from masking.keys import MaskingKey
from masking.technique import ColumnKind, Context
from masking.techniques import TECHNIQUES

KEY = MaskingKey(bytes(range(32)))


def mask(name, values, *, key=KEY, kind=ColumnKind.TEXT, width=None, subjects=None, max_length=None, **options):
    technique = TECHNIQUES[name]
    context = Context(key, kind, width, None if subjects is None else pl.Series(subjects, dtype=pl.String), max_length)
    return technique.apply(pl.Series(list(values), dtype=pl.String), technique.options(**options), context).to_list()


def mask_one(name, value, **options):
    return mask(name, [value], **options)[0]
