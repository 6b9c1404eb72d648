"""Where a known value was replaced, and how."""

from dataclasses import dataclass
from enum import IntEnum

from masking.info_types import InfoType
from masking.keys import MaskingKey


class Rarity(IntEnum):
    DISTINCTIVE = 0
    COMMON_NAME = 1
    """A full name that strangers may share."""
    COMMON_LOGIN = 2
    """A user name such as alice. It counts only where it stands as an identifier, and is never a leak."""


@dataclass(frozen=True)
class Origin:
    column: str
    info_type: InfoType
    rarity: Rarity
    step_json: str
    """The step that gives the value's fake. `step_from_json` reads it."""
    key: MaskingKey
    width: int | None = None
    is_own_rule: bool = True
    """Otherwise the column's rule gives no fake, and the step is the usual one for the info type."""

    @property
    def precedence(self) -> tuple[object, ...]:
        """Of a value with several origins, the lowest counts. A user name is a key, so it must agree everywhere."""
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
