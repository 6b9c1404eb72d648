"""Finds where each value of a YAML or JSON text stands. PyYAML's own nodes do not say where an alias does."""

from dataclasses import dataclass, field

import yaml


@dataclass(eq=False)
class Node:
    start: int
    """This is the index of its first character, or of its anchor."""
    end: int
    """This is the index after its last character. Comments after that are not part of it."""
    column: int
    text: str | None = None
    """Only a scalar has text."""
    is_flow: bool = False
    is_in_flow: bool = False
    children: list["Node"] = field(default_factory=list)
    """In a mapping, names and values take turns."""
    target: "Node | None" = None
    """An alias stands for this node."""
    is_shared: bool = False
    """If this is true, an alias stands for this node."""

    @property
    def resolved(self) -> "Node":
        return self.target or self

    def find(self, name: str) -> "tuple[Node, Node] | None":
        """Return the name and the value of a mapping's entry, which may be in a mapping that it merges."""
        children = self.resolved.children
        pairs = list(zip(children[::2], children[1::2], strict=True))
        if own := next((pair for pair in pairs if pair[0].resolved.text == name), None):
            return own
        merged = (node for key, value in reversed(pairs) if key.text == "<<" for node in _mappings_in(value))
        return next(filter(None, (node.find(name) for node in reversed(list(merged)))), None)


class Sequence(Node):
    """This is a list."""


def _mappings_in(merged: Node) -> list[Node]:
    return merged.resolved.children[::-1] if isinstance(merged.resolved, Sequence) else [merged]


def root_of(text: str) -> Node:
    opened = [Node(0, 0, 0)]
    anchors: dict[str, Node] = {}
    for event in yaml.parse(text, yaml.CSafeLoader):
        if not (event.start_mark and event.end_mark):
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            closed.end = event.end_mark.index if closed.is_flow else closed.children[-1].end
        elif isinstance(event, yaml.NodeEvent):
            kind = Sequence if isinstance(event, yaml.SequenceStartEvent) else Node
            node = kind(event.start_mark.index, event.end_mark.index, event.start_mark.column)
            node.is_in_flow = opened[-1].is_flow
            opened[-1].children.append(node)
            if isinstance(event, yaml.AliasEvent):
                node.target = anchors[event.anchor or ""]
                node.target.is_shared = True
            elif event.anchor:
                anchors[event.anchor] = node
            if isinstance(event, yaml.ScalarEvent):
                node.text = event.value
            elif isinstance(event, yaml.CollectionStartEvent):
                node.is_flow = bool(event.flow_style)
                opened.append(node)
    return opened[0].children[0]
