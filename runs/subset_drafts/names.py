"""Says what the name of a table, or of a column that refers to a person, usually means."""

import re
from enum import Enum, IntEnum, auto

from rules.discovery.link_names import singular, split, table_words, without_id


class Subject(Enum):
    """A table's name says that its rows are one of these."""

    PERSON = auto()
    RECORD = auto()
    """It is something that a person did or has, such as an order."""
    CONTENT = auto()
    """It is something that everyone uses, such as a product or a page."""
    SETTING = auto()
    """It is the application's, unless a person owns it."""
    PART = auto()
    """It belongs to another row, and is shared if that row is."""
    UNKNOWN = auto()


class Relationship(IntEnum):
    """A referring column's name says how the person relates to the row. A greater one is a stronger claim to it."""

    HANDLER = 1
    """The person changed it, or is in charge of it."""
    CREATOR = 2
    AUTHOR = 3
    """The person wrote or owns it, which is said of pages as often as of comments."""
    OWNER = 4


_NOUNS = {
    Subject.PERSON: """user person customer client employee staff patient member contact student guest applicant
        candidate driver doctor teacher passenger subscriber lead buyer party account donor resident player""",
    Subject.RECORD: """order issue comment message membership log logging entry history event review payment invoice
        address note ticket basket cart submission result notification subscription transaction booking reservation
        appointment vote like rating favorite favourite bookmark watcher watchlist wishlist follower email mail sale
        purchase shipment refund rental loan visit activity journal audit change reply answer response request
        attempt attachment preference profile session token device receipt enrollment enrolment invitation
        move movement transfer""",
    Subject.CONTENT: """site page post article product variant catalog catalogue category project wiki blog forum board
        course lesson tag term taxonomy group role permission company organization organisation department shop store
        warehouse brand plan menu template theme collection country currency language locale workflow channel room""",
    Subject.SETTING: """setting config configuration option parameter property flag feature rule type status sequence
        field view action module plugin app application migration policy tax source provider""",
    Subject.PART: "revision version content text translation meta metadata detail line item slot image value link",
}
_SUBJECTS = {noun: subject for subject, nouns in _NOUNS.items() for noun in nouns.split()}
_SHORTEST_JOINED = 4
_CREATOR = re.compile(r"(?:.* )?(?:(?:creat|add|upload|post|submitt|enter)\w* (?:by|uid|user)(?: \w+)?|creator)")
_HANDLER = re.compile(
    r"(?:.* )?(?:\w+ed (?:by|to)(?: \w+)?|(?:write|updat|modif|chang|edit|delet|assign|approv|last|default)\w* \w+"
    r"|editor|updater|modifier|approver|reviewer|moderator|assignee|manager|supervisor|boss|reports to|referrer|inviter"
    r"|seller|vendor|merchant|supplier|agent|rep|salesperson|salesman|operator|cashier|clerk|courier|responsible)"
)
_AUTHOR = re.compile(r"(?:.* )?(?:author|owner|actor|uploader|publisher|maintainer)")
_OF_AN_ACCOUNT = re.compile(
    r"(?:role|group|permission|membership|preference|profile|meta|emailaddress|credential|password|identity|actor"
    r"|setting|option|property|company|organi[sz]ation|tenant)$"
)
_HISTORY = re.compile(r"histor|audit|archive")
_STAFF = re.compile(r"staff|employee|admin|administrator|operator|agent")


def subject_of(name: str) -> Subject:
    """The last word decides, as in order_status. Django joins a model's words, so that word's ending counts too."""
    words = [word for word in table_words(name) if not word.isdigit()]
    if {"config", "configuration"} & set(words[:-1]):
        return Subject.SETTING
    last = words[-1] if words else ""
    endings = [last, *(last[start:] for start in range(2, len(last) - _SHORTEST_JOINED + 1))]
    return next((_SUBJECTS[ending] for ending in endings if ending in _SUBJECTS), Subject.UNKNOWN)


def is_named_after(table: str, column: str) -> bool:
    """Tell whether a table's name says whose its rows are, as user_groups and usermeta do with user_id."""
    owner = singular("".join(without_id(split(column))[-1:]))
    *first, last = table_words(table) or ("",)
    return _SUBJECTS.get(owner) == Subject.PERSON and (owner in first or last.startswith(owner))


def mentions_records(table: str) -> bool:
    return any(_SUBJECTS.get(word) == Subject.RECORD for word in table_words(table))


def is_about_accounts(table: str) -> bool:
    """Tell whether a table that refers to users may hold what an account needs, such as its roles."""
    name = "".join(table_words(table))
    is_described = subject_of(table) == Subject.PERSON or bool(_OF_AN_ACCOUNT.search(name))
    return is_described and not _HISTORY.search(name)


def is_named_as_staff(table: str) -> bool:
    return any(_STAFF.fullmatch(word) for word in table_words(table)[-2:])


def relation_of(column: str) -> Relationship:
    words = " ".join(without_id(split(column)))
    if _CREATOR.fullmatch(words):
        return Relationship.CREATOR
    if _HANDLER.fullmatch(words):
        return Relationship.HANDLER
    return Relationship.AUTHOR if _AUTHOR.fullmatch(words) else Relationship.OWNER


def names_content(column: str) -> bool:
    return subject_of("_".join(without_id(split(column)))) == Subject.CONTENT


def names_a_kind(column: str) -> bool:
    """Tell whether a column such as post_type or role says what kind of row this is."""
    words = split(column)
    return bool(words) and singular(words[-1]) in ("type", "kind", "role", "class")
