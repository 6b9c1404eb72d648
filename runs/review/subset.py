"""A subset in words."""

from runs.subset.settings import Start, Subset


def subset_terms_of(subset: Subset) -> dict[str, str]:
    starts = [f"{_start_in_words(start)} {table}{_where(start.where)}." for table, start in subset.start.items()]
    if starts:
        starts.append("The rows that refer to these come along, and so does every row that a copied one refers to.")
    terms = {
        "Only these rows": starts,
        "What comes along is narrowed to": [
            f"The rows of {table}{_where(condition)}, and any that a copied row needs."
            for table, condition in subset.filter.items()
        ],
        "Never copied": [
            f"The rows of {table}{_where(condition)}, and every row that refers to one."
            for table, condition in subset.exclude.items()
        ],
        "References that are not followed": [
            f"{place}, which becomes NULL where its parent is not copied." for place in subset.cut
        ],
        "Tables that are copied whole all the same": list(subset.whole),
        "Tables that get only the rows that are needed": list(subset.needed),
    }
    return {what: "\n".join(lines) for what, lines in terms.items() if lines}


def _start_in_words(start: Start) -> str:
    if start.percent is not None and start.rows is not None:
        return f"{start.percent:g}%, and at most {start.rows:,}, of the rows of"
    if start.percent is not None:
        return f"{start.percent:g}% of the rows of"
    return "The rows of" if start.rows is None else f"At most {start.rows:,} of the rows of"


def _where(condition: str | None) -> str:
    return f" where {condition}" if condition else ""
