"""Reads Cloud DLP's inspection and de-identification templates. What cannot be translated is refused."""

import re
import string
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

from governance.audit.chain import audited
from governance.documents import read_document
from governance.errors import Refusal, validating
from governance.models import User
from rules.inspection.services import TemplateSpec, save_template
from rules.models import InspectionTemplate

Entry = dict[str, Any]
_COMMON_CHARACTERS = {
    "NUMERIC": string.digits,
    "ALPHA_UPPER_CASE": string.ascii_uppercase,
    "ALPHA_LOWER_CASE": string.ascii_lowercase,
    "PUNCTUATION": string.punctuation,
    "WHITESPACE": string.whitespace,
}
_LIKELIHOODS = [None, "VERY_UNLIKELY", "UNLIKELY", "POSSIBLE", "LIKELY", "VERY_LIKELY"]
_MATCHES = ["MATCHING_TYPE_FULL_MATCH", "MATCHING_TYPE_PARTIAL_MATCH", "MATCHING_TYPE_INVERSE_MATCH"]
# They concern reports and storage, and change no finding. Limits would only leave some findings out.
_IRRELEVANT = {"limits", "includeQuote", "contentOptions", "sensitivityScore", "version", "transformationErrorHandling"}


def _named(*names: str | None) -> BeforeValidator:
    """Return a validator that reads an enum by name or by number, as Google's client libraries write it."""
    numbered = {str(number): name for number, name in enumerate(names)}
    return BeforeValidator(
        lambda given: None if str(given).endswith("_UNSPECIFIED") else numbered.get(str(given), given)
    )


_Likelihood = Annotated[str | None, _named(*_LIKELIHOODS)]


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _nothing_unknown(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        known = {to_camel(name) for name in cls.model_fields} | _IRRELEVANT
        for name, value in given.items():
            if to_camel(name) not in known and name not in known and value not in (None, "", []):
                raise ValueError(f"maskgov has nothing like {name[:50]}. Remove it from the file")
        # In Google's JSON, null stands for the default.
        return {name: value for name, value in given.items() if value is not None}


class _InfoType(_Message):
    name: str


def _names(info_types: list[_InfoType]) -> list[str]:
    return [info_type.name for info_type in info_types]


class _Regex(_Message):
    pattern: str
    group_indexes: list[int] = []

    @property
    def translated(self) -> str:
        """Return the pattern with ASCII word boundaries, which are the only ones that RE2 has."""
        return re.sub(r"\\.", lambda escape: r"(?-u:\b)" if escape[0] == r"\b" else escape[0], self.pattern)


class _WordList(_Message):
    words: list[str]


class _Dictionary(_Message):
    word_list: _WordList


class _Proximity(_Message):
    window_before: int = 0
    window_after: int = 0


class _Adjustment(_Message):
    fixed_likelihood: _Likelihood = None
    relative_likelihood: int | None = None


class _Hotword(_Message):
    hotword_regex: _Regex
    proximity: _Proximity
    likelihood_adjustment: _Adjustment = _Adjustment()

    @property
    def window(self) -> Entry:
        return {"before": self.proximity.window_before, "after": self.proximity.window_after}

    def translated(self, info_types: list[str]) -> Entry:
        fixed = self.likelihood_adjustment.fixed_likelihood
        shift = self.likelihood_adjustment.relative_likelihood
        effect = {"likelihood": fixed} if fixed else {"shift": shift}
        return {"info_types": info_types, "pattern": self.hotword_regex.translated, **self.window, **effect}


class _InfoTypes(_Message):
    info_types: list[_InfoType] = []


class _Exclusion(_Message):
    dictionary: _Dictionary | None = None
    regex: _Regex | None = None
    exclude_info_types: _InfoTypes | None = None
    exclude_by_hotword: _Hotword | None = None
    matching_type: Annotated[str | None, _named(None, *_MATCHES)] = None

    def translated(self, info_types: list[str]) -> Entry:
        match = (self.matching_type or _MATCHES[0]).removeprefix("MATCHING_TYPE_").removesuffix("_MATCH").lower()
        entry: Entry = {"info_types": info_types, "match": match}
        if self.dictionary:
            entry["words"] = self.dictionary.word_list.words
        if self.regex:
            entry["pattern"] = self.regex.translated
        if self.exclude_info_types:
            entry["inside"] = _names(self.exclude_info_types.info_types)
        if near := self.exclude_by_hotword:
            entry["near"] = near.hotword_regex.translated
            entry |= near.window
        return entry


class _Rule(_Message):
    hotword_rule: _Hotword | None = None
    exclusion_rule: _Exclusion | None = None


class _RuleSet(_InfoTypes):
    rules: list[_Rule] = []


class _Custom(_Message):
    info_type: _InfoType
    likelihood: _Likelihood = None
    regex: _Regex | None = None
    dictionary: _Dictionary | None = None
    detection_rules: list[_Rule] = []
    exclusion_type: Annotated[Literal["EXCLUSION_TYPE_EXCLUDE"] | None, _named(None, "EXCLUSION_TYPE_EXCLUDE")] = None

    def translated(self) -> Entry:
        entry: Entry = {
            "name": self.info_type.name,
            "likelihood": self.likelihood or "VERY_LIKELY",
            "only_for_exclusions": bool(self.exclusion_type),
        }
        if self.regex:
            entry["pattern"] = self.regex.translated
            entry["groups"] = self.regex.group_indexes
        if self.dictionary:
            entry["words"] = self.dictionary.word_list.words
        return entry


class _Floor(_Message):
    info_type: _InfoType
    min_likelihood: _Likelihood = None


class _InspectConfig(_InfoTypes):
    min_likelihood: _Likelihood = None
    min_likelihood_per_info_type: list[_Floor] = []
    custom_info_types: list[_Custom] = []
    rule_set: list[_RuleSet] = []
    exclude_info_types: bool = False

    def translated(self) -> Entry:
        rules = [
            ([custom.info_type.name], rule) for custom in self.custom_info_types for rule in custom.detection_rules
        ]
        rules += [(_names(group.info_types), rule) for group in self.rule_set for rule in group.rules]
        return {
            "info_types": _names(self.info_types),
            "min_likelihood": self.min_likelihood or "POSSIBLE",
            "min_likelihoods": {
                floor.info_type.name: floor.min_likelihood or "POSSIBLE" for floor in self.min_likelihood_per_info_type
            },
            "custom": [custom.translated() for custom in self.custom_info_types],
            "hot_words": [rule.hotword_rule.translated(names) for names, rule in rules if rule.hotword_rule],
            "exclusions": [rule.exclusion_rule.translated(names) for names, rule in rules if rule.exclusion_rule],
        }


class _Ignored(_Message):
    characters_to_skip: str = ""
    common_characters_to_ignore: Annotated[
        Literal["NUMERIC", "ALPHA_UPPER_CASE", "ALPHA_LOWER_CASE", "PUNCTUATION", "WHITESPACE"] | None,
        _named(None, *_COMMON_CHARACTERS),
    ] = None


class _CharacterMask(_Message):
    masking_character: str = ""
    number_to_mask: int = 0
    reverse_order: bool = False
    characters_to_ignore: list[_Ignored] = []


class _Value(_Message):
    string_value: str = ""


class _Replace(_Message):
    new_value: _Value


class _Primitive(_Message):
    character_mask_config: _CharacterMask | None = None
    replace_config: _Replace | None = None
    replace_with_info_type_config: _Message | None = None
    redact_config: _Message | None = None

    def translated(self) -> Entry:
        if mask := self.character_mask_config:
            skipped = (
                ignored.characters_to_skip + _COMMON_CHARACTERS.get(ignored.common_characters_to_ignore or "", "")
                for ignored in mask.characters_to_ignore
            )
            char = mask.masking_character or "*"
            return {"char": char, "count": mask.number_to_mask, "reverse": mask.reverse_order, "skip": "".join(skipped)}
        if self.replace_config:
            return {"replace": "text", "text": self.replace_config.new_value.string_value}
        if not (self.replace_with_info_type_config or self.redact_config):
            raise Refusal("A primitiveTransformation holds no transformation. Give it one.")
        return {"replace": "info_type" if self.replace_with_info_type_config else "nothing"}


class _Transformation(_InfoTypes):
    primitive_transformation: _Primitive


class _Transformations(_Message):
    transformations: list[_Transformation]


class _DeidentifyConfig(_Message):
    info_type_transformations: _Transformations

    def translated(self) -> Entry:
        ways = self.info_type_transformations.transformations
        return {
            "replacements": [
                {"info_types": _names(way.info_types), **way.primitive_transformation.translated()} for way in ways
            ]
        }


class _File(BaseModel):
    model_config = _Message.model_config

    display_name: str | None = None
    description: str | None = None
    inspect_config: _InspectConfig | None = None
    deidentify_config: _DeidentifyConfig | None = None


def import_template(*, actor: User, name: str, content: bytes) -> InspectionTemplate:
    """Create or change a template from a Cloud DLP file.

    An inspection template sets what is looked for, and a de-identification template sets how findings are replaced.
    """
    document = read_document(content)
    if isinstance(document, dict):  # as the body of a request that creates one
        document = document.get("inspectTemplate") or document.get("deidentifyTemplate") or document
    with validating():
        file = _File.model_validate(document if isinstance(document, dict) else {})
    configs = [config for config in (file.inspect_config, file.deidentify_config) if config]
    if not configs:
        raise Refusal("The file has no inspectConfig or deidentifyConfig. Export one Cloud DLP template as JSON.")
    with audited(), validating():
        saved = InspectionTemplate.objects.filter(name=name).first()
        entry: Entry = {"description": (file.description or file.display_name or "")[:500]}
        if saved:
            entry |= saved.as_policy()
        for config in configs:
            entry |= config.translated()
        return save_template(actor=actor, spec=TemplateSpec.model_validate(entry | {"name": name}))[0]
