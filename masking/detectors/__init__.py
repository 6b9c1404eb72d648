"""Collects, by name, every detector that a module of this package declares in its `DETECTORS`."""

from importlib import import_module
from pkgutil import iter_modules

from masking.detector import Detector

DETECTORS: dict[str, Detector] = {
    detector.name: detector
    for module in iter_modules(__path__)
    for detector in import_module(f"{__name__}.{module.name}").DETECTORS
}
IN_TEXT = {name: found for name, found in sorted(DETECTORS.items()) if found.patterns or found.search}
"""These detectors can search text. The others recognise only whole columns."""
BY_DEFAULT = [name for name, found in IN_TEXT.items() if found.by_default]
