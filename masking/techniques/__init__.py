"""Collects, by name, every technique that a module of this package declares."""

from importlib import import_module
from pkgutil import iter_modules

from masking.technique import Technique

_declared = {
    declared.name: declared
    for module in iter_modules(__path__)
    for declared in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(declared, Technique)
}
TECHNIQUES: dict[str, Technique] = dict(sorted(_declared.items()))
