"""Gathers the models of the rules app, so that Django finds them."""

from rules.models.dictionaries import Dictionary
from rules.models.keys import MaskingKey
from rules.models.rulesets import Ruleset, RulesetVersion
from rules.models.scans import Scan
from rules.models.templates import InspectionTemplate

__all__ = ["Dictionary", "InspectionTemplate", "MaskingKey", "Ruleset", "RulesetVersion", "Scan"]
