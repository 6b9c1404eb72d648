"""The refusals that every kind of store shares."""

from governance.errors import Refusal, TransientRefusal


class BrokenConstraint(Refusal):
    """The masked rows do not satisfy one of the copy's own constraints."""


class NeedsResync(Refusal):
    """What these tables hold, or were about to get, cannot stand. A stream must copy them again."""

    def __init__(self, *problems: str, tables: set[str]) -> None:
        super().__init__(*problems)
        self.tables = tables


class TargetBusy(TransientRefusal):
    def __init__(self) -> None:
        super().__init__("Another run is writing to this target. Run again when it has ended.")


class StorageBusy(TransientRefusal):
    def __init__(self) -> None:
        super().__init__("Another run is using the storage connection. Run again when it has ended.")
