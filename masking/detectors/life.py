"""Detects facts about a person that identify nobody on their own, such as age, gender or religion."""

from masking.columns import TEXT_ONLY, ColumnKind
from masking.detector import BOUNDARY, CODES, Detector, Likelihood, Pattern, terms
from masking.info_types import InfoType

_MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = "[0-3]?[0-9](?:st|nd|rd|th)?"
_YEAR = "(?:19|20)[0-9]{2}"
_DATE = (
    rf"{_YEAR}[/.-][01]?[0-9][/.-][0-3]?[0-9]|[0-3]?[0-9][/.-][0-3]?[0-9][/.-](?:19|20)?[0-9]{{2}}"
    rf"|{_DAY}[ -](?:of )?{_MONTH}(?:,?[ -]{_YEAR}|{BOUNDARY})|{_MONTH} {_DAY}(?:,? {_YEAR})?{BOUNDARY}"
)
_DATES = frozenset({ColumnKind.DATE, ColumnKind.TEXT})
_CATEGORIES = CODES | {ColumnKind.OTHER, ColumnKind.BOOLEAN}
_BLOBS = frozenset({ColumnKind.OTHER, ColumnKind.TEXT})


def _category(info_type: InfoType, column_names: str, *words: str) -> Detector:
    patterns = (terms(*words),) if words else ()
    return Detector(info_type, column_names, "nullify", patterns, kinds=_CATEGORIES, by_default=False)


DETECTORS = [
    Detector(
        InfoType.DATE_OF_BIRTH,
        r"dob|birth ?(?:date|day|dt|year)|(?:date|year) ?of ?birth|^born(?: on| at)?|^birth$|geburtsdatum|naissance"
        r"|nacimiento|nascita|nascimento|geboortedatum|geburtstag|geboren|urodzenia|рождения|f[öø]d(?:else|sels)dat\w+"
        r"|生年月日|誕生日|出生日期|生日|생년월일",
        "date_shift",
        (
            Pattern(
                _DATE,
                preceded_by=r"(?i:born(?: on| in)?(?: the)?|d\.?o\.?b\.?|date of birth|birth ?(?:date|day))"
                r"(?: is| was)?[\s:=(-]{1,4}",
            ),
        ),
        kinds=_DATES | {ColumnKind.INTEGER},
    ),
    Detector(
        InfoType.DATE,
        r"(?:death|admission|admit|discharge|hire|hired|termination|marriage|diagnosis) ?(?:date|on|at)"
        r"|date of (?:death|admission|discharge|hire|marriage)|dod",
        "date_shift",
        (Pattern(f"{BOUNDARY}(?:{_DATE})"),),
        kinds=_DATES,
        by_default=False,
    ),
    Detector(
        InfoType.AGE,
        r"^(?:\w+ )?age$",
        "noise",
        (
            Pattern(rf"{BOUNDARY}1?[0-9]{{1,2}}[ -]?(?i:(?:years?|yrs?)[ -]old|y/?o{BOUNDARY})"),
            Pattern("1?[0-9]{1,2}", preceded_by=r"(?i:aged?|age of)[ :=]{1,3}"),
        ),
        by_default=False,
    ),
    _category(
        InfoType.GENDER, r"gender|sex|geschlecht", "female", "male", "non-?binary", "transgender", "woman", "man"
    ),
    _category(
        InfoType.ETHNIC_GROUP,
        r"ethnic\w*|^race$|racial\w*",
        "african[ -]american|caucasian|hispanic|latin[oax]|asian|native american|pacific islander|romani|arab",
    ),
    _category(
        InfoType.RELIGIOUS_TERM,
        r"religio\w+|faith",
        "christian|catholic|protestant|muslim|islam|jewish|judaism|hindu|buddhist|sikh|mormon|atheist",
    ),
    _category(InfoType.POLITICAL_TERM, r"political\w*|party affiliation", "democrat|republican|socialist|communist"),
    _category(InfoType.SEXUAL_ORIENTATION, r"sexual\w*", "gay|lesbian|(?:bi|homo|hetero|a)sexual|queer"),
    _category(InfoType.TRADE_UNION, r"(?:trade|labou?r) union|union member\w*"),
    _category(
        InfoType.MEDICAL_DATA,
        r"diagnos[ie]s ?\d*|icd ?\d*|medications?|allerg\w+|blood (?:type|group)"
        r"|disability|medical (?:history|conditions?)",
    ),
    _category(InfoType.GENETIC_DATA, r"genotype|genome|dna"),
    Detector(
        InfoType.BIOMETRIC_DATA, r"biometric\w*|(?:face|iris|finger|voice) ?(?:template|scan)", "nullify", kinds=_BLOBS
    ),
    Detector(InfoType.PHOTO, r"photo|picture|avatar|portrait|selfie|headshot", "nullify", kinds=_BLOBS),
    Detector(
        InfoType.FREE_TEXT,
        r"\w*notes?|\w*comments?|remarks?|memo|narrative|messages?|feedback|complaint|transcript|bio|about me",
        "redact",
        kinds=TEXT_ONLY,
    ),
    Detector(
        InfoType.LOCATION_COORDINATES,
        r"lat|latitude|lon|lng|longitude|coordinates|geo ?location|gps",
        "noise",
        (Pattern(r"-?[0-9]{1,2}\.[0-9]{4,}, ?-?[0-9]{1,3}\.[0-9]{4,}", Likelihood.POSSIBLE),),
        kinds=frozenset({ColumnKind.TEXT, ColumnKind.DECIMAL, ColumnKind.FLOAT, ColumnKind.OTHER}),
    ),
]
