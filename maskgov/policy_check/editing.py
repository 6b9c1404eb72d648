"""Adds rules to a policy's text, and leaves the rest of that text as it is."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from governance.documents import is_json, read_document
from governance.errors import Refusal
from maskgov.policy_check.additions import Additions, NewRule, lines_of, plain
from maskgov.policy_check.policy_file import CannotCheck
from maskgov.policy_check.positions import Node, root_of
from maskgov.yaml_lines import comment, flow, indented

_BOM = "\ufeff"
_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_LINE_END = re.compile(r"\r\n|\r|\n")
_BY_HAND = (
    "The lines cannot be added without changing other rules, as when rulesets share their tables through an anchor. "
    "The file is as it was: add them by hand."
)

Edit = tuple[int, int, str]
"""An edit replaces the characters between two indexes."""


def with_additions(content: bytes, additions: Mapping[str, Additions]) -> bytes:
    """Return the policy with these additions to its rulesets' tables, once it is proved to differ in nothing else."""
    marked = (encoding for encoding in _ENCODINGS if content.startswith(_BOM.encode(encoding)))
    encoding = next(marked, None) or json.detect_encoding(content)
    whole = content.decode(encoding)
    text = whole.removeprefix(_BOM)
    expected = _as_read(read_document(content))
    try:
        editor = _Editor(text, as_json=is_json(content))
        for position, ruleset in enumerate(expected["rulesets"]):
            if tables := additions.get(ruleset["name"]):
                editor.add_to_ruleset(position, tables)
                _merge(ruleset, {"tables": tables})
        edited = (whole.removesuffix(text) + editor.edited()).encode(encoding)
        if _as_read(read_document(edited)) == _as_read(expected):
            return edited
    except (Refusal, yaml.YAMLError):
        pass
    raise CannotCheck(_BY_HAND)


def _as_read(value: Any) -> Any:
    """Return a copy in which nothing is shared, and numbers and truths are text, as they are when YAML is read."""
    if isinstance(value, dict):
        return {name: _as_read(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_as_read(inner) for inner in value]
    return json.dumps(value) if isinstance(value, int | float) else value


def _merge(mapping: dict[str, Any], additions: Additions) -> None:
    for name, added in additions.items():
        if isinstance(added, dict) and mapping.get(name):
            _merge(mapping[name], added)
        else:
            mapping[name] = plain(added)


class _Editor:
    def __init__(self, text: str, *, as_json: bool) -> None:
        self._text = text
        self._as_json = as_json
        # YAML has no surrogate pairs, in which JSON may spell a character.
        self._root = root_of(re.sub(r"\\u[dD][89a-fA-F]", r"\\u00", text) if as_json else text)
        line_end = _LINE_END.search(text)
        self._line_end = line_end[0] if line_end else "\n"
        self._edits: list[Edit] = []

    def edited(self) -> str:
        pieces = []
        done = 0
        for start, end, new in sorted(dict.fromkeys(self._edits), key=lambda edit: edit[:2]):
            pieces += [self._text[done:start], new.replace("\n", self._line_end)]
            done = end
        return "".join([*pieces, self._text[done:]])

    def add_to_ruleset(self, position: int, tables: Additions) -> None:
        rulesets = self._root.find("rulesets")
        if not rulesets:
            raise CannotCheck(_BY_HAND)
        ruleset = rulesets[1].resolved.children[position].resolved
        found = ruleset.find("tables")
        if not found:
            self._append(ruleset, {"tables": tables})
        elif not found[1].resolved.children:
            self._fill(*found, tables)
        else:
            self._add_tables(found[1].resolved, tables)

    def _add_tables(self, mapping: Node, tables: Additions) -> None:
        new: Additions = {}
        for name, added in tables.items():
            if not (found := mapping.find(name)):
                new[name] = added
            elif isinstance(added, NewRule) or not found[1].resolved.children:
                self._fill(*found, added)
            elif found[1].target or found[1].is_shared:
                self._wrap(*found, added)
            else:
                self._append(found[1], added)
        if new:
            self._append(mapping, new)

    def _insert(self, index: int, text: str) -> None:
        self._edits.append((index, index, text))

    def _append(self, mapping: Node, additions: Additions) -> None:
        last_name, last_value = mapping.children[-2:]
        if not mapping.is_flow:
            self._insert_lines(mapping.end, last_name.column, lines_of(additions))
        elif self._as_json and not self._starts_its_line(last_name):
            self._insert(last_value.end, f", {json.dumps(plain(additions))[1:-1]}")
        else:
            self._append_in_flow(mapping, last_name, last_value, additions)

    def _append_in_flow(self, mapping: Node, last_name: Node, last_value: Node, additions: Additions) -> None:
        margin = self._margin_of(last_name)
        if not self._starts_its_line(last_name):
            margin += "  "
        lines = "".join(f"\n{margin}{line}" for line in self._flow_lines(additions))
        line_end = self._end_of_line(last_value.end)
        rest_of_line = self._text[last_value.end : line_end].strip()
        if mapping.end > line_end and rest_of_line.startswith(("#", ",")):  # a comment stays with its own entry
            self._insert(last_value.end, "" if rest_of_line.startswith(",") else ",")
            self._insert(line_end, lines)
        else:
            self._insert(last_value.end, f",{lines}")

    def _fill(self, name: Node, value: Node, added: NewRule | Additions) -> None:
        """Put rules in the place of null or {}."""
        space = " " if value.start == value.end else ""
        if isinstance(added, NewRule) or self._as_json:
            written = json.dumps(plain(added)) if self._as_json else flow(plain(added))
            self._edits.append((value.start, value.end, space + written))
        elif value.is_in_flow:
            self._edits.append((value.start, value.end, f"{space}{{{self._under(name, added)}}}"))
        else:
            self._edits.append((len(self._text[: value.start].rstrip(" ")), value.end, ""))
            self._insert_lines(value.end, name.column + 2, lines_of(added))

    def _wrap(self, name: Node, value: Node, additions: Additions) -> None:
        """Make a table merge the rules that it shares with others, so that it can have some of its own."""
        if value.is_in_flow:
            self._insert(value.start, "{<<: ")
            self._insert(value.end, f",{self._under(name, additions)}}}")
            return
        is_block = not (value.target or value.is_flow)
        column = value.children[0].column if is_block else name.column + 2
        before = len(self._text[: value.start].rstrip(" "))
        opening = "" if self._starts_its_line(value) else "\n"
        self._edits.append((before, value.start, f"{opening}{' ' * column}<<: "))
        for line_end in _LINE_END.finditer(self._text, value.start, value.end - 1):
            if not _LINE_END.match(self._text, line_end.end()) and line_end.end() < value.end:
                self._insert(line_end.end(), "  ")
        self._insert_lines(value.end, column, lines_of(additions))

    def _insert_lines(self, after: int, column: int, lines: Iterator[str]) -> None:
        """Insert lines below the one on which a value ends."""
        if self._text[after - 1] in "\r\n":  # a block of text takes its last line's end with it
            self._insert(after, "".join(f"{line}\n" for line in indented(column, lines)))
        else:
            self._insert(self._end_of_line(after), "".join(f"\n{line}" for line in indented(column, lines)))

    def _under(self, name: Node, additions: Additions) -> str:
        return "".join(f"\n{self._margin_of(name)}  {line}" for line in self._flow_lines(additions))

    def _flow_lines(self, additions: Additions) -> list[str]:
        """Return entries with commas between them. A comment stands above its entry, where no bracket can follow it."""
        lines: list[str] = []
        for name, added in additions.items():
            if lines:
                lines[-1] += ","
            if self._as_json:
                lines.append(json.dumps({name: plain(added)})[1:-1])
            elif isinstance(added, NewRule):
                lines += [*comment(added.comment), f"{flow(name)}: {flow(added.rule)}"]
            else:
                lines += [f"{flow(name)}: {{", *indented(2, self._flow_lines(added))]
                lines[-1] += "}"
        return lines

    def _before_on_its_line(self, node: Node) -> str:
        return self._text[node.start - node.column : node.start]

    def _starts_its_line(self, node: Node) -> bool:
        return not self._before_on_its_line(node).strip()

    def _margin_of(self, node: Node) -> str:
        before = self._before_on_its_line(node).replace("-", " ")
        return before.removesuffix(before.lstrip())

    def _end_of_line(self, index: int) -> int:
        found = _LINE_END.search(self._text, index)
        return found.start() if found else len(self._text)
