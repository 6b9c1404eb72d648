"""Records in which column a known value was replaced, and by which rule."""

from dataclasses import dataclass
from enum import IntEnum

from masking.info_types import InfoType
from masking.keys import KeyMaterial


class Rarity(IntEnum):
    DISTINCTIVE = 0
    COMMON_NAME = 1
    """A common name is a full name that strangers may share."""
    COMMON_LOGIN = 2
    """A common login, such as alice, counts only where it stands as an identifier, and is never a leak."""


@dataclass(frozen=True)
class Origin:
    column: str
    info_type: InfoType
    rarity: Rarity
    step_json: str
    """This is the step that gives the value's fake, as JSON that `step_from_json` reads."""
    key: KeyMaterial
    width: int | None = None
    is_own_rule: bool = True
    """If this is false, the column's rule gives no fake, and the step is the usual one for the info type."""

    @property
    def precedence(self) -> tuple[object, ...]:
        """Return a sort key. Of a value's several origins, the one that sorts first gives its fake.

        User names come early, because applications use them as keys, so they must agree everywhere.
        """
        is_user_name = self.info_type == InfoType.USER_NAME
        return (
            self.rarity == Rarity.COMMON_LOGIN,
            not self.is_own_rule,
            not is_user_name,
            self.rarity,
            self.width is not None,
            self.column,
            self.info_type,
            self.step_json,
            self.key.fingerprint,
        )
