from rules.models.dictionaries import Dictionary
from rules.models.keys import MaskingKey
from rules.models.rulesets import Ruleset, RulesetVersion

__all__ = ["Dictionary", "MaskingKey", "Ruleset", "RulesetVersion"]
