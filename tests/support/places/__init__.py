"""Every kind of store, filled and read with clients other than maskgov's.

Each module here has `KINDS`: by name, a function that takes pytest's `request` and returns a new, empty `Place`.
"""

import importlib
import pkgutil
from abc import ABC, abstractmethod


class Place(ABC):
    url: str
    """With any secret in it."""
    is_database = False
    has_nulls = True
    """Whether it tells NULL from an empty text."""

    @abstractmethod
    def table(self, name):
        """What maskgov calls the table: `public.person`, `person`, `person.csv`."""

    @abstractmethod
    def put(self, name, columns, rows):
        """Replaces the table. `columns` maps names to `int`, `money`, `date`, `text` or `short` (ten characters).

        Values are texts or None. In a database, the first column is the primary key.
        """

    @abstractmethod
    def rows(self, name):
        """As tuples of texts or None, in any order. Money has two decimals, and dates are ISO."""

    @abstractmethod
    def state(self):
        """Everything in the place, hidden or not, in a form that can be compared."""


def kinds():
    modules = (importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return {name: make for module in modules for name, make in module.KINDS.items()}
