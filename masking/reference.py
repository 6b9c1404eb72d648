"""Writes docs/techniques.md from the techniques' declarations."""

import json

from pydantic.fields import FieldInfo

from masking.columns import ColumnKind
from masking.step import MaskingStep
from masking.technique import Technique
from masking.techniques import TECHNIQUES

_INTRODUCTION = """\
# Techniques

<!-- Written by `maskgov techniques`. Edit the declarations in masking/techniques, not this page. -->

A result depends on the masking key, the technique, its options and the value, not on the column or the store. NULL
stays NULL, empty stays empty, and spaces round a value stay. A value that a technique cannot read is scrambled, never
passed through. Any keyed technique shows which values are equal, and how often each occurs.

A result is no longer than its original or the technique's *width*. In a narrower column, and in all that foreign
keys join to it, the technique takes a shorter form. Only a *one-to-one* technique may mask a unique column. In an
array column, the technique masks each element. [Conditions, documents, expressions and dictionaries](rules.md) have
a page of their own. The examples below are for a column named `value`.
"""


def reference_page() -> str:
    return "\n".join([_INTRODUCTION, *map(_section, TECHNIQUES.values())])


def _section(technique: Technique) -> str:
    kinds = "any column" if technique.accepts == frozenset(ColumnKind) else ", ".join(sorted(technique.accepts))
    facts = [f"Takes {kinds}"]
    if technique.one_to_one:
        facts.append("one-to-one")
    if technique.min_width:
        facts.append(f"width {technique.min_width}")
    if technique.sets_length:
        facts.append("its options decide the length")
    lines = [
        f"## {technique.name}",
        "",
        technique.summary,
        "",
        f"{'; '.join(facts)}. **Still reveals:** {technique.reveals}",
    ]
    if fields := technique.options.model_fields:
        lines += ["", "| Option | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{field.alias or name}` | {_default(field)} | {field.description} |" for name, field in fields.items()
        ]
    if technique.example_options:
        lines += ["", f"For example: `{json.dumps({'technique': technique.name, **technique.example_options})}`"]
    return "\n".join(lines) + "\n"


def _default(field: FieldInfo) -> object:
    if field.is_required():
        return "required"
    if isinstance(field.default, MaskingStep):
        return field.default.technique
    return "" if field.default in (None, {}, []) else field.default
