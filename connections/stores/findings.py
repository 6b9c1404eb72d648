"""What a store finds when it assesses a plan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from connections.catalogue import Catalogue, Counters
from connections.stores.loading import Load
from governance.errors import Problems, listing


@dataclass
class Findings:
    problems: Problems = field(default_factory=Problems)
    warnings: list[str] = field(default_factory=list)
    targets: dict[str, str] = field(default_factory=dict)
    """Each table's name in the target."""
    matched_on: dict[str, tuple[str, ...]] = field(default_factory=dict)
    triggers: list[str] = field(default_factory=list)
    """The target's own triggers that the load sets off."""
    counters: Counters = field(default_factory=dict)
    """The counters that the loaded columns will have in the target, under the source's names."""
    write_method: str = ""
    """How the copy will be built and published, if the store has more than one way."""

    not_rebuilt: list[str] = field(default_factory=list)
    """A SQLite file has these tables and views, which the run does not make afresh. So it is not only the copy."""

    def note_existing(self, names: Sequence[str], load: Load, *, place: str) -> None:
        if load == Load.CREATE:
            self.problems.append(
                f"The target already has {listing(names)}. Set the job's load to replace, or use an empty {place}."
            )
        else:
            self.warnings.append(f"The run replaces what the target has now: {listing(names)}.")

    def note_computed(self, catalogue: Catalogue) -> None:
        if names := [f"{t.name}.{c.name}" for t in catalogue.tables for c in t.columns if c.is_generated]:
            self.warnings.append(f"Files cannot compute columns, so the copy lacks {listing(names)}.")

    def note_dependants(self, names: Iterable[str]) -> None:
        self.problems.append(
            f"Replacing would break what the plan does not name in the target: {listing(names)}. "
            "Drop these there, or add them to the job."
        )

    def note_referring(self, referring: Sequence[str], harmed: Sequence[str], load: Load) -> None:
        if harmed:
            self.problems.append(
                f"Loading with {load} would change or break rows of {listing(harmed)}, which the plan does not name. "
                "Add these to the job, or drop their foreign keys in the target."
            )
        elif referring:
            self.warnings.append(f"Tables outside the plan refer to the loaded ones: {listing(referring)}.")
