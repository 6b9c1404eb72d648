"""Declares `username`, which maps user names one to one."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from masking.arrays import evaluate, where
from masking.columns import TEXT, TEXT_ONLY
from masking.context import Context
from masking.distinctive import GENERIC_ACCOUNTS, HANDLE, IP_ADDRESS, SHAPES
from masking.info_types import InfoType
from masking.options import KeyedOptions
from masking.shapes import permute_shape, random_text
from masking.step import MaskingStep
from masking.technique import Technique
from masking.techniques.email import LONGEST_NAME, TAG_ALPHABET, in_own_case, short_names

_TAG_LENGTH = 12
_GENERIC = f"(?i-u:{'|'.join(GENERIC_ACCOUNTS)})"

# Someone's own server may bear their name.
_IN_HOSTS = MaskingStep(technique="redact", options={"scope": "known", "own_values": False, "distinct": True})
_BY_FORM = [
    (SHAPES[InfoType.EMAIL_ADDRESS], MaskingStep(technique="email")),
    (IP_ADDRESS, MaskingStep(technique="ip", options={"distinct": True})),
]


class UserNameOptions(KeyedOptions, frozen=True):
    keep_form: bool | None = Field(
        default=None,
        description="Keeps what applications rely on: a capital first letter, the sign between the words, "
        "a handle's prefix and host (as in @ida:chat.example), the form of an e-mail or IP address, "
        "and generic accounts such as admin and root.",
    )

    def in_words(self) -> str:
        return "A handle keeps its prefix and host. Generic accounts, such as admin, stay." if self.keep_form else ""

    def traits(self) -> dict[str, Any]:
        if not self.keep_form:
            return {}
        return {
            "unchanged_pattern": rf"^[^\p{{L}}\p{{N}}]*$|^(?:[@~]|[a-z]+:)?{_GENERIC}(?:$|[:/@])",
            "sets_length": True,
        }


def _invented(folded: pl.Series, separators: pl.Series | str, context: Context) -> pl.Series:
    seeds = context.key.digest(folded)
    names = short_names("last_names")
    tags = random_text(context.key, seeds, np.full(len(seeds), _TAG_LENGTH), TAG_ALPHABET)
    return names.gather(seeds[:, 0] % len(names)) + separators + tags


def _in_own_form(names: pl.Series, context: Context) -> pl.Series:
    def invent(folded: pl.Series) -> pl.Series:
        return _invented(folded, folded.str.extract(r"[\pL\pN]([ ._-])").fill_null(""), context)

    if context.narrow:
        return permute_shape(names, context.key, context.code_page)
    fakes = pl.lit(in_own_case(names, invent, context.key))
    original = pl.first()
    capitalised = fakes.str.head(1).str.to_uppercase() + fakes.str.slice(1)
    return evaluate(names, pl.when(original.str.contains(r"^\p{Lu}")).then(capitalised).otherwise(fakes))


def _mask_keeping_form(values: pl.Series, context: Context) -> pl.Series:
    def mask_names(names: pl.Series) -> pl.Series:
        return where(names, ~names.str.contains(f"^{_GENERIC}$"), lambda some: _in_own_form(some, context))

    def mask_handles(handles: pl.Series) -> pl.Series:
        parts = handles.str.extract_groups(HANDLE).struct.unnest()
        hosts = parts["host"].unique()
        fakes = _IN_HOSTS.apply(hosts, replace(context.detached(), type=TEXT))
        masked = parts["prefix"] + mask_names(parts["name"]) + parts["host"].replace_strict(hosts, fakes)
        room = context.type.max_length
        if room and (is_too_long := masked.str.len_chars() > room).any():
            names = permute_shape(parts["name"], context.key, context.code_page)
            return (parts["prefix"] + names + parts["host"].replace_strict(hosts, fakes)).zip_with(is_too_long, masked)
        return masked

    def mask_by_form(others: pl.Series) -> pl.Series:
        """Mask a login that is an e-mail address, or an IP address as a wiki's visitors have, as such an address."""
        inside = replace(context.detached(), width=None)
        for shape, step in _BY_FORM:
            has_form = others.str.contains(shape)
            if has_form.any():
                return where(others, has_form, partial(step.apply_inside, context=inside), mask_by_form)
        return mask_names(others)

    return where(values, values.str.contains(HANDLE), mask_handles, mask_by_form)


def mask_username(values: pl.Series, options: UserNameOptions, context: Context) -> pl.Series:
    if options.keep_form:
        return _mask_keeping_form(values, context)
    if context.narrow:
        return permute_shape(values, context.key, context.code_page)
    return in_own_case(values, lambda folded: _invented(folded, "_", context), context.key)


USERNAME = Technique(
    name="username",
    summary="Gives another user name.",
    reveals="Whether it had capitals.",
    example="iquill",
    accepts=TEXT_ONLY,
    options=UserNameOptions,
    one_to_one=True,
    is_sparse=True,
    min_width=LONGEST_NAME + 1 + _TAG_LENGTH,
    info_type=InfoType.USER_NAME,
    mask=mask_username,
)
