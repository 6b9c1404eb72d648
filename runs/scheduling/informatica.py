"""Reads a job's values from an Informatica parameter file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from governance.documents import read_document
from governance.encodings import text_of
from governance.errors import Refusal, listing, refuse_if

_LARGEST = 2**20
_GLOBAL = "global"


@dataclass
class Values:
    given: dict[str, Any] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    """The job lacks these global parameters, which are meant for other tasks."""


def read_parameter_file(content: bytes, kinds: Mapping[str, str], names: Sequence[str]) -> Values:
    """Return the file's values for the job's parameters, which `kinds` lists.

    The section of the first of `names` that has one overrules [Global].
    """
    if len(content) > _LARGEST:
        raise Refusal("The parameter file is larger than 1 MB. Remove the other tasks' sections.")
    sections, uses_sections = _sections(text_of(content))
    own = _section_of(names, sections)
    if own and not uses_sections:
        raise Refusal(
            f"The file has a section for {own}, which Informatica reads only if the first line is #USE_SECTIONS. "
            "Add that line, or remove the section."
        )
    spelt = {name.lower(): name for name in kinds}
    values = Values()
    for section in filter(None, (_GLOBAL, own)):
        for written, value in sections.get(section, {}).items():
            name = spelt.get(written.lower())
            if name or section != _GLOBAL:
                values.given[name or written] = typed_value(value, kinds.get(name or "", ""))
            else:
                values.unused.append(written)
    return values


def typed_value(text: str, kind: str) -> Any:
    if kind == "mask_rules":
        return read_document(text.encode(), as_yaml=True) or {}
    return [name.strip() for name in text.split(",")] if kind == "tables" and "," in text else text


def _sections(text: str) -> tuple[dict[str, dict[str, str]], bool]:
    sections: dict[str, dict[str, str]] = {_GLOBAL: {}}
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    current = sections[_GLOBAL]
    problems = []
    for number, line in lines:
        if re.fullmatch(r"\[[^\]]*\](?:\s*\.\s*\[[^\]]*\])*", line):
            current = sections.setdefault(
                ".".join(part.strip().lower() for part in re.findall(r"\[([^\]]*)\]", line)), {}
            )
        elif found := re.fullmatch(r"\$\$?([^=\s]+)\s*=\s*(.*)", line):
            name = next((known for known in current if known.lower() == found[1].lower()), found[1])
            if current.setdefault(name, found[2]) != found[2]:
                problems.append(f"Line {number} gives {name} a second value in one section. Remove one.")
        elif not line.startswith("#") and (sections != {_GLOBAL: {}} or "=" in line):
            problems.append(
                f"Line {number} is neither a [section] nor like $$name=value. Correct it, or put # before it."
            )
    refuse_if(problems[:20])
    if not any(sections.values()):
        raise Refusal("The file has no line like $$name=value. Choose an Informatica parameter file.")
    return sections, any(line.upper() == "#USE_SECTIONS" for _, line in lines)


def _section_of(names: Sequence[str], sections: Mapping[str, object]) -> str | None:
    for name in filter(None, (re.sub(r"[\[\]]", "", name).lower() for name in names)):
        found = [section for section in sections if f".{section}".endswith(f".{name}") and section != _GLOBAL]
        if found[1:]:
            raise Refusal(
                f"The file has several sections for {name}: {listing(found)}. Name one in full as the section."
            )
        if found:
            return found[0]
        if name == names[0].replace("[", "").replace("]", "").lower():
            raise Refusal(f"The file has no section {name}. It has {listing(sections)}.")
    return None
