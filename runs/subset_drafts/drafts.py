"""Drafts a subset from the table of people, with a reason for each of its entries."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from connections.catalogue import selection
from connections.names import Place
from connections.opening import read_source
from governance.errors import listing
from rules.discovery.drafts import Advice, RulesetDraft
from rules.discovery.followable_references import followable
from rules.references import Reference
from runs.subset.graph import SubsetGraph
from runs.subset.settings import Start, Subset
from runs.subset_drafts.accounts import Accounts, flag_condition, hubs, id_column, may_compare, special_accounts
from runs.subset_drafts.logins import references_by_login
from runs.subset_drafts.names import Subject, is_about_accounts, names_a_kind, names_content, subject_of
from runs.subset_drafts.ownership import Ownership
from runs.subset_drafts.people import People, find_people, logs_in
from runs.subset_drafts.source import DraftedSource

_LARGE_SHARE = 0.25
_FEW_ROWS = 10
_LARGE_TABLE = 100_000
_MOST_ROWS_OF_AN_ACCOUNT = 200


@dataclass
class SubsetDraft:
    references: list[Reference] = field(default_factory=list)
    """The subset needs these besides the references that the rules were drafted with."""
    start: dict[str, Start] = field(default_factory=dict)
    filter: dict[str, str] = field(default_factory=dict)
    cut: list[str] = field(default_factory=list)
    whole: list[str] = field(default_factory=list)
    reasons: dict[tuple[str, str], str] = field(default_factory=dict)
    """These are by the name of a setting and of its entry."""
    notes: list[str] = field(default_factory=list)
    """These say what needs the user's review."""

    @property
    def subset(self) -> Subset:
        return Subset(start=self.start, filter=self.filter, cut=tuple(self.cut), whole=tuple(self.whole))


def draft_subset(advice: Advice, rules: RulesetDraft, size: Start, start_table: str | None = None) -> SubsetDraft:
    """`size` says how many people are wanted. Only the ids of special accounts go from the source into the draft."""
    with read_source(advice.source, selection([])) as reader:
        source = DraftedSource(advice, rules, reader)
        people = find_people(source, start_table)
        found = list(references_by_login(source, people.sampled[0]))
        added = followable(advice.catalogue, rules.tables, rules.references, found)
        if added:
            source = DraftedSource(advice, RulesetDraft(rules.tables, [*rules.references, *added]), reader)
            people = find_people(source, start_table)
        return replace(_Drafter(source, people, size).draft(), references=added)


class _Drafter:
    def __init__(self, source: DraftedSource, people: People, size: Start) -> None:
        self._source = source
        self._size = size
        self._people = people
        self._ownership = Ownership(source, self._people)
        self._draft = SubsetDraft(start=dict.fromkeys(self._people.sampled, size))
        self._partial = set(self._ownership.personal)
        """These tables are not copied whole."""

    def _graph(self) -> SubsetGraph:
        return self._source.graph(self._draft.subset)

    def draft(self) -> SubsetDraft:
        self._note_people()
        self._leave_out_what_needs_everyone()
        self._cut()
        self._keep_shared_tables()
        for table in self._people.sampled:
            self._start_from(table)
        self._draft.notes += [*self._notes_on_tables(), *self._source.problems_with(self._draft.subset)]
        return self._draft

    def _note_people(self) -> None:
        size = self._size
        share = f"{size.percent:g}%" if size.percent else f"{size.rows:,}"
        self._draft.notes.append(
            f"It takes {share} of the rows of {listing(self._people.sampled)}, with their own records and all that "
            "those refer to. To start from another table, run init with --subset-from TABLE."
        )
        if staff := self._people.staff:
            self._draft.notes.append(f"All the people in {listing(staff)} are copied, since they seem to be the staff.")

    def _can_cut(self, reference: Reference) -> bool:
        """A NULL could break a check, or a key that the column is part of."""
        if len(reference.columns) > 1:
            return False
        catalogue = self._source.catalogue
        table = self._source.tables[reference.table].table
        bound = [name for check in catalogue.checks.get(table.name, ()) for name in check.columns]
        bound += [name for key in table.unique_keys if not key.nulls_distinct for name in key.columns]
        bound += catalogue.partition_keys.get(table.name, ())
        column = self._source.column(table.name, reference.columns[0])
        return column.nullable and not column.is_generated and column.name not in bound

    def _wide_references(self, table: str) -> Iterator[tuple[Reference, int]]:
        """Yield the references that cannot be cut and would bring much of a personal table, each with its rows."""
        for reference in self._source.references_of(table):
            if reference.parent in self._partial and not reference.when and not self._can_cut(reference):
                count = self._source.sample(table, reference.columns).drop_nulls().n_unique()
                if count > max(_LARGE_SHARE * self._source.row_count(reference.parent), _FEW_ROWS):
                    yield reference, count

    def _leave_out_what_needs_everyone(self) -> None:
        """Where most people sell a product, products are people's own. A page's revisions must stay with the page."""
        for table in self._source.tables:
            wide = [] if table in self._partial else list(self._wide_references(table))
            for reference, count in wide:
                brings = f"{reference.child_in_words} cannot be cut, and refers to at least {count:,} rows of "
                brings += f"{reference.parent}."
                if subject_of(table) == Subject.PART or table in self._people.staff:
                    self._draft.notes.append(f"{brings} Those are all copied, without the rows that refer to them.")
                else:
                    self._partial |= self._with_parts(table)
                    self._draft.notes.append(
                        f"{brings} So {table} is not whole: its rows come with their people, or when a copied row "
                        "refers to them. Add it to whole if the application needs all of them."
                    )

    def _with_parts(self, table: str) -> set[str]:
        """Return the table, and all whose rows cannot be copied without one of its rows."""
        found = {table}
        binding = [reference for reference in self._source.references if not self._can_cut(reference)]
        while new := {reference.table for reference in binding if reference.parent in found} - found:
            found |= new
        return found

    def _cut(self) -> None:
        by_column: dict[str, list[Reference]] = defaultdict(list)
        for reference in self._source.references:
            by_column[str(Place(reference.table, reference.columns[0]))].append(reference)
        for column, references in by_column.items():
            reasons = [reason for reference in references if (reason := self._reason_to_cut(reference))]
            if reasons and all(map(self._can_cut, references)):
                self._draft.cut.append(column)
                self._draft.reasons["cut", column] = reasons[0]

    def _reason_to_cut(self, reference: Reference) -> str | None:
        if reference.parent not in self._partial:
            return None
        if reference.table not in self._partial:
            return f"Its table is shared, and would bring rows of {reference.parent}."
        if reference.when or not self._ownership.is_incidental(reference):
            return None
        if reference.table in self._people.sampled:
            return "One person would bring the next."
        owners = listing(", ".join(owner.columns) for owner in self._ownership.owners_of(reference.table))
        return f"The rows come by {owners}, and not with everyone who had to do with them."

    def _keep_shared_tables(self) -> None:
        graph = self._graph()
        below_start = graph.descendants_of(self._people.sampled)
        for table in self._source.tables:
            if table in self._partial or graph.is_whole_without_conditions(table):
                continue
            leading = [reference for reference in graph.to_parents[table] if reference.parent in below_start]
            if table in self._people.staff:
                reason = "These few people seem to be the staff."
            elif leading:
                reason = f"It seems shared, though {', '.join(leading[0].columns)} refers to {leading[0].parent}."
            else:
                reason = "It seems shared, though it has a masked column."
            self._draft.whole.append(table)
            self._draft.reasons["whole", table] = reason

    def _start_from(self, table: str) -> None:
        source = self._source
        key = id_column(source, table)
        reason = "The sample is taken from this table."
        if key:
            special = special_accounts(source, table, key) if logs_in(source, table) else Accounts(key, [])
            large = hubs(source, table, key, self._graph().from_children[table])
            unsampled = Accounts(key, sorted({*special.ids, *large}))
            if unsampled.ids and len(unsampled.ids) < source.row_count(table):
                where = unsampled.condition(negated=True)
                self._draft.start[table] = self._size.model_copy(update={"where": where})
                through = f", as through {next(iter(large.values())).child_in_words}" if large else ""
                reason += f" Those left out of the sample could bring much of the source{through}."
            if special.ids:
                self._keep_accounts(table, special.condition())
                self._keep_parts_of(table, special)
        elif logs_in(source, table):
            self._keep_accounts(table, flag_condition(source, table))
        self._draft.reasons["start", table] = reason

    def _keep_accounts(self, table: str, condition: str | None) -> None:
        """As rows of a whole table, the accounts come without all that they ever did."""
        draft = self._draft
        if not condition:
            draft.notes.append(
                f"No administrator was found in {table}. To copy one, add the table to whole, with a filter that "
                "only the administrators meet."
            )
            return
        draft.whole.insert(0, table)
        draft.filter[table] = condition
        draft.reasons["whole", table] = "Only the accounts that meet its filter are copied in this way."
        draft.reasons["filter", table] = "These seem to be the administrators and the built-in accounts."
        draft.notes.append(
            f"The accounts of {table} with {condition} are always copied, since they seem to be administrators or "
            "built in. Add any other that the application needs to that filter."
        )

    def _keep_parts_of(self, table: str, accounts: Accounts) -> None:
        """An account needs its roles, preferences and e-mail address, and these are in other tables."""
        graph = self._graph()
        leading_back = graph.ancestors_of(self._people.sampled)
        tests: dict[str, list[str]] = defaultdict(list)
        for reference in graph.from_children[table]:
            is_by_id = reference.parent_columns == (accounts.key,) and not reference.when
            is_open = reference.table in self._partial and reference.table not in {*leading_back, *self._draft.start}
            if is_by_id and is_open and self._is_part_of_account(reference, accounts):
                tests[reference.table].append(accounts.condition(reference.columns[0]))
        for name, conditions in tests.items():
            self._draft.start[name] = Start(where=" OR ".join(conditions))
            self._draft.reasons["start", name] = "The special accounts may need these rows to log in."

    def _is_part_of_account(self, reference: Reference, accounts: Accounts) -> bool:
        source = self._source
        table = reference.table
        column = reference.columns[0]
        if reference not in self._ownership.owners_of(table) or not is_about_accounts(table):
            return False
        if names_content(column):  # a group that is stored among the users would bring all its members
            return False
        if source.column(table, column).kind != source.column(reference.parent, accounts.key).kind:
            return False
        ids = source.sample(table, [column]).to_series()
        own_rows = ids.is_in([str(number) for number in accounts.ids]).sum()
        return own_rows <= _MOST_ROWS_OF_AN_ACCOUNT * len(accounts.ids) and may_compare(source, table, column)

    def _notes_on_tables(self) -> Iterator[str]:
        source = self._source
        graph = self._graph()
        whole = [name for name in source.tables if graph.is_whole_without_conditions(name)]
        if listed := [name for name in whole if name in self._draft.whole]:
            yield f"Check that these whole tables are shared, and hold nobody's own records: {listing(listed, 30)}."
        for table in whole:
            if column := self._column_of_mixed_kinds(table):
                yield (
                    f"{table} is whole, but by its {column} it also holds people's own records. They are masked, and "
                    "all copied. To copy none of them, exclude them."
                )
        if large := [name for name in whole if source.catalogue.row_estimates.get(name, 0) > _LARGE_TABLE]:
            yield f"These large tables are whole, and may want a filter: {listing(large, 30)}."
        if typed := source.columns_with_typed_references(self._partial):
            yield (
                f"A subset cannot follow the ids inside {listing(typed)}, so some will point at rows that are not "
                "copied. Rule those tables empty if the application minds."
            )
        reached = graph.ancestors_of({*graph.descendants_of(self._draft.start), *whole})
        if empty := [name for name in source.tables if name not in reached and source.row_count(name)]:
            yield (
                "These tables get no rows, since they seem to be about people but refer to none: "
                f"{listing(empty, 30)}. Add a reference to the ruleset, or add them to whole."
            )

    def _column_of_mixed_kinds(self, table: str) -> str | None:
        if subject_of(table) != Subject.CONTENT or table not in self._draft.whole:
            return None
        for column in self._source.tables[table].table.stored_columns:
            if names_a_kind(column.name) and self._source.is_kept(table, column.name):
                kinds = self._source.sample(table, [column.name]).to_series().drop_nulls().unique().head(100)
                if any(subject_of(kind) == Subject.RECORD for kind in kinds):
                    return column.name
        return None
