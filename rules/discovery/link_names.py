"""Says which keys a name points to: a column's name, a class's, or a key's in key/value rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from connections.catalogue import Table
from connections.names import Place
from rules.discovery.classifying import words_of

Words = tuple[str, ...]

ID_WORDS = {"id", "ids", "key", "no", "nr", "num", "number", "code", "ref", "fk", "pk", "uuid", "guid"}
_JOINED_ID = re.compile(r"(\w{3,}?)(?:id|key|no|nr|num|number|code|ref|fk)")
_OWN_ROWS = re.compile(r"parent|root|ancestor|predecessor|previous|prev|next|inherited from|reply to|duplicate of")
_OTHER_PEOPLE = re.compile(r"(?:.* )?(?:manager|supervisor|boss|reports to|referrer)")
_ACTORS = re.compile(
    r"(?:.* )?(?:\w+ed by|assigned to|owner|author|assignee|creator|editor|reviewer|approver|reporter|requester|sender"
    r"|recipient|principal|actor|user|username|user name|login|uid|customer)"
)
_PEOPLE = ("user", "account", "staff", "employee", "person")
# As a column's last word these mostly name a number of the row's own, even where a table has the same name.
_ATTRIBUTES = re.compile(
    r"(?:.* )?(?:status|state|version|revision|type|level|priority|position|count|size|year|month|day|score|rating"
    r"|rate|price|cost|weight|value|discount|tax|(?:sort|menu|display|term|list) order)|(?:num|total|max|min) .*"
)
_HISTORY = re.compile(r"histor(?:ical|y|ie)|audit|archived?|version|revision|shadow|log|aud$")
_USUAL_WORDS = {"app", "model", "models", "entity", "to", "by", "from", "old", "new", "last", "assigned", "created"}
_CONVENTIONS = {
    ("termrelationship", "object id"): "post",
    ("termtaxonomy", "parent"): "term",
    ("postmeta", "thumbnail id"): "post",
    ("postmeta", "edit last"): "user",
    ("page", "page latest"): "revision",
    ("categorylink", "cl from"): "page",
    ("pagelink", "pl from"): "page",
}
"""This maps a table's ending and a name to the parent table, for the unclear names of WordPress and MediaWiki."""


class MatchStrength(IntEnum):
    ROLE = 1
    """The name is that of a role that people have, such as author."""
    CLASS = 2
    """The name is that of a class whose rows the table holds."""
    TABLE = 3
    CONVENTION = 4


class NameMatch(NamedTuple):
    """This scores how well a name fits a key. A greater score is a better fit."""

    strength: MatchStrength
    words_matched: int = 0
    is_whole_name: bool = False
    words_shared: int = 0
    """This counts the words that the two tables' names share."""
    is_primary: bool = False


def split(name: str) -> Words:
    return tuple(words_of(name).split())


def singular(word: str) -> str:
    if word in ("people", "children"):
        return {"people": "person", "children": "child"}[word]
    return re.sub(r"(?:(?<=ss)|(?<=[tb]us)|(?<=[cs]h)|(?<=x))es$|(?<![su])s$", "", re.sub("ies$", "y", word))


def table_words(table: str) -> Words:
    """Return the words of a table's or file's own name, in the singular."""
    name = re.sub(r"(?i)\.(?:[ct]sv|jsonl?|ndjson|parquet)(?:\.gz)?$", "", table).replace("/", ".").rpartition(".")[2]
    return tuple(map(singular, split(name)))


def without_id(words: Words) -> Words:
    if words[-2:] == ("ptr", "id"):  # Django's pointer to the row that a model extends
        return words[:-2]
    return words[:-1] if words and words[-1] in ID_WORDS else words


def _endings(words: Words) -> list[str]:
    """Return the name, then the name without its first word, and so on."""
    return ["".join(words[start:]) for start in range(len(words))]


class KeyNames:
    """This indexes a source's tables and keys by name, and finds the keys that another name points to."""

    def __init__(self, tables: Sequence[Table], keys: Mapping[Place, bool], classes: Mapping[str, set[str]]) -> None:
        """Index the keys. `keys` says of each whether it is primary, and `classes` has each table's own type names."""
        self._tables = {table.name: table for table in tables}
        self._is_primary = keys
        self._words = {table.name: table_words(table.name) for table in tables}
        self._prefix = _common_prefix(list(self._words.values()))
        self._keys: dict[str, list[Place]] = defaultdict(list)
        self._by_key_name: dict[str, list[Place]] = defaultdict(list)
        for key in keys:
            self._keys[key.table].append(key)
            self._by_key_name["".join(split(key.column))].append(key)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        self._by_class: dict[str, list[str]] = defaultdict(list)
        for table in self._keys:
            for ending in _endings(self._words[table]):
                if not self._is_link_table(table, ending):
                    self._by_ending[ending].append(table)
            for ending in {ending for name in classes.get(table, ()) for ending in _endings(split(name))}:
                self._by_class[ending].append(table)
        self._vocabulary = _USUAL_WORDS | ID_WORDS | {word for words in self._words.values() for word in words}
        self._vocabulary |= {word for table in tables for column in table.columns for word in split(column.name)}

    def _is_link_table(self, table: str, ending: str) -> bool:
        """Return whether the table only links to such rows, as group_permissions does with its permission_id."""
        others = (
            column.name for column in self._tables[table].columns if not self._is_primary.get(Place(table, column.name))
        )
        return ending != self._own_name(table) and any("".join(split(name)) == f"{ending}id" for name in others)

    def of_column(self, child: Place, *, is_number: bool) -> dict[Place, NameMatch]:
        words = split(child.column)
        found = self._by_convention(child.table, words) or self._own_rows(child.table, words)
        if not found:
            is_bare = words == without_id(words)
            if is_bare and is_number and _ATTRIBUTES.fullmatch(" ".join(words)):
                return {}
            found = self._named(child.table, words, is_bare=is_bare) | self._by_key(child, words)
        if child not in self._is_primary:
            found = self._originals(child) | found
        found.pop(child, None)
        return found

    def of_key(self, table: str, name: str) -> dict[Place, NameMatch]:
        """Return the keys that a key/value row's key points to.

        A name with a word that the schema lacks points to none, since it might be a person's.
        """
        words = split(name)
        if found := self._by_convention(table, words):
            return found
        stem = " ".join(without_id(words))
        is_role = bool(_ACTORS.fullmatch(stem))
        is_plain = all(word in self._vocabulary or _ACTORS.fullmatch(word) for word in words)
        if not is_plain or not (is_role or words != without_id(words)):
            return {}
        return self._named(table, words, is_bare=False)

    def of_class(self, table: str, name: str) -> dict[Place, NameMatch]:
        """Return the keys that a type's name points to, such as WikiPage, App\\Models\\User or crm.person."""
        words = table_words(name.replace(".", " ").replace("/", " "))
        found = self._named(table, words, is_bare=False)
        if not found and words:
            initialled = (other for other in self._keys if "".join(w[0] for w in self._words[other]) == name)
            found = self._name_matches(
                table, [other for other in initialled if len(name) > 1], NameMatch(MatchStrength.ROLE)
            )
        return found

    def is_plain(self, name: str) -> bool:
        """Return whether a type's name is made of words that the schema uses, so that it is nobody's data."""
        words = split(name)
        if "".join(map(singular, words)) in self._by_ending or len(name) <= 2:
            return True
        return all({word, singular(word)} & self._vocabulary or _ACTORS.fullmatch(word) for word in words)

    def _named(self, child: str, words: Words, *, is_bare: bool) -> dict[Place, NameMatch]:
        stem = without_id(words)
        if words[-1:] == ("ids",) or not is_bare:
            stem = (*stem[:-1], *map(singular, stem[-1:]))
        stems = [stem]
        if is_bare and stem and (joined := _JOINED_ID.fullmatch(stem[-1])):
            stems.append((*stem[:-1], joined[1]))
        found: dict[Place, NameMatch] = {}
        if _ACTORS.fullmatch(" ".join(stem)) or _OTHER_PEOPLE.fullmatch(" ".join(stem)):
            for rank, people in enumerate(_PEOPLE):
                found = (
                    self._name_matches(
                        child, self._by_ending.get(people, []), NameMatch(MatchStrength.ROLE, -rank), people
                    )
                    | found
                )
        for some in stems:
            for count, ending in enumerate(reversed(_endings(some)), 1):
                if not is_bare:
                    found |= self._name_matches(
                        child, self._by_class.get(ending, []), NameMatch(MatchStrength.CLASS, count)
                    )
            for count, ending in enumerate(reversed(_endings(some)), 1):
                tables = self._by_ending.get(ending, [])
                if is_bare and some == stem:
                    tables = [table for table in tables if table != child]
                found |= self._name_matches(child, tables, NameMatch(MatchStrength.TABLE, count), ending)
        if not found and not is_bare and not self._is_short_for("".join(stem), child):
            longer = [table for table in self._keys if self._is_short_for("".join(stem), table)]
            found = self._name_matches(child, longer, NameMatch(MatchStrength.ROLE))
        return found

    def _is_short_for(self, short: str, table: str) -> bool:
        """Return whether a word abbreviates a table's name, as cust does customer, or account socialaccount."""
        last = "".join(self._words[table][-1:])
        is_start = len(short) > 3 and last == self._own_name(table) and last.startswith(short)
        return is_start or (len(short) > 2 and last != short and last.endswith(short))

    def _by_key(self, child: Place, words: Words) -> dict[Place, NameMatch]:
        """Return the keys whose own distinctive name, such as rev_id, ends the column's name."""
        found = {}
        for count, ending in enumerate(reversed(_endings(words)), 1):
            for key in self._by_key_name.get(ending, []) if count > 1 else ():
                is_named_for_table = self._is_named_for(key)
                is_as_good = child in self._is_primary and (self._is_named_for(child) or not is_named_for_table)
                if self._is_primary[key] and not is_as_good:
                    found[key] = NameMatch(MatchStrength.TABLE, count - 1, is_named_for_table, is_primary=True)
        return found

    def _is_named_for(self, key: Place) -> bool:
        stem = "".join(without_id(split(key.column)))
        own = self._own_name(key.table)
        return bool(stem) and (own == stem or (own.startswith(stem) and stem not in self._by_ending))

    def _own_rows(self, table: str, words: Words) -> dict[Place, NameMatch]:
        stem = without_id(words)
        is_about_people = self._words[table][-1:] in [(people,) for people in _PEOPLE]
        has_people = any(people in self._by_ending for people in _PEOPLE)
        is_colleague = _OTHER_PEOPLE.fullmatch(" ".join(stem)) and (is_about_people or not has_people)
        # A table may open each of its columns with its own name, or with a short form of that.
        is_prefixed = len(stem) > 1 and self._own_name(table).startswith(stem[0])
        if is_colleague or _OWN_ROWS.fullmatch(" ".join(stem[1:] if is_prefixed else stem)):
            return self._name_matches(table, [table], NameMatch(MatchStrength.TABLE))
        return {}

    def _originals(self, child: Place) -> dict[Place, NameMatch]:
        """Return the keys that a history table's column copies.

        Such a table repeats its original's name and columns.
        """
        own_name = "".join(self._words[child.table])
        if not _HISTORY.search(own_name):
            return {}
        own_columns = {column.name for column in self._tables[child.table].columns}
        found = {}
        for key in self._by_key_name.get("".join(split(child.column)), []):
            columns = {column.name for column in self._tables[key.table].columns}
            shared = len(columns & own_columns)
            is_named = any(word in own_name for word in self._words[key.table][-1:])
            if key.table != child.table and is_named and shared >= max(len(columns) / 2, 2):
                found[key] = NameMatch(MatchStrength.TABLE, shared, is_primary=self._is_primary[key])
        return found

    def _by_convention(self, table: str, words: Words) -> dict[Place, NameMatch]:
        for ending in _endings(self._words[table]):
            if parent := _CONVENTIONS.get((ending, " ".join(words))):
                return self._name_matches(
                    table, self._by_ending.get(parent, []), NameMatch(MatchStrength.CONVENTION), parent
                )
        return {}

    def _own_name(self, table: str) -> str:
        words = self._words[table]
        return "".join(words[1:] if len(words) > 1 and words[0] == self._prefix else words)

    def _name_matches(
        self, child: str, tables: list[str], match: NameMatch, matched: str = ""
    ) -> dict[Place, NameMatch]:
        return {
            key: match._replace(
                is_whole_name=matched in (self._own_name(table), "".join(self._words[table])),
                words_shared=self._words_shared(child, table),
                is_primary=self._is_primary[key],
            )
            for table in tables
            for key in self._keys.get(table, ())
        }

    def _words_shared(self, child: str, parent: str) -> int:
        """Count the words that two tables' names share. Being in one schema or folder counts as a word."""
        homes = {
            re.sub(r"[^./]*$", "", re.sub(r"\.\w+$", "", name) if "/" in name else name) for name in (child, parent)
        }
        return len(set(self._words[child]) & set(self._words[parent][:-1])) + (len(homes) == 1)


def _common_prefix(names: list[Words]) -> str:
    """Return the word with which most tables' names begin, such as wp."""
    counted = Counter(words[0] for words in names if len(words) > 1).most_common(1)
    return counted[0][0] if counted and counted[0][1] > max(len(names) / 2, 1) else ""
