"""Detects passwords, password hashes, tokens and private keys."""

from masking.columns import ColumnKind
from masking.detector import BOUNDARY, Detector, Likelihood, Pattern
from masking.info_types import InfoType

_SECRET = frozenset({ColumnKind.TEXT, ColumnKind.UUID, ColumnKind.OTHER})
_IS = r"""["']? ?[:=] ?["']?"""
_HASHES = r"(?:\$(?:2[abxy]|[156y]|argon2(?:id?|d)|scrypt|pbkdf2[a-z0-9-]*)|pbkdf2_sha[0-9]+|argon2|SCRAM-SHA-256)\$"
_TOKENS = (
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:AKIA|ASIA)[0-9A-Z]{16}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|[sr]k_(?:live|test)_\w{10,}|sk-[\w-]{32,}|AIza[\w-]{35}"
)

DETECTORS = [
    Detector(
        InfoType.PASSWORD,
        r"pass ?(?:word|wd|phrase|code)\w*(?: hash| digest| salt)?|pwd?(?: hash)?|pass$|salt$|(?:new"
        r"|old) ?password|passwort"
        r"|(?:security|secret) answer",
        "password",
        (
            Pattern(rf"{_HASHES}[A-Za-z0-9./+=,:$-]{{20,}}", Likelihood.VERY_LIKELY),
            Pattern(r"""[^\s"']{4,}""", preceded_by=rf"(?i:pass(?:word|wd|phrase|code)|pwd){_IS}"),
            Pattern(
                r"[^\s]{5,}",
                Likelihood.POSSIBLE,
                lambda found: found.str.contains(r"[0-9]|[^\pL].|.\p{Lu}"),
                preceded_by=r"(?i:pass(?:word|phrase|code)(?: is| was| to)? )",
            ),
        ),
        kinds=_SECRET,
    ),
    Detector(
        InfoType.AUTH_TOKEN,
        r"\w*tokens?|\w*secrets?|(?:api|access|private|secret|signing|encryption|session|license|activation|auth) ?key"
        r"|session id|credentials?|otp|totp|recovery codes?",
        "scramble",
        (
            Pattern(rf"{BOUNDARY}(?-u:{_TOKENS})", Likelihood.VERY_LIKELY),
            Pattern(
                r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
                Likelihood.VERY_LIKELY,
            ),
            Pattern(r"[A-Za-z0-9_./+=-]{16,}", preceded_by=rf"(?i:[a-z_-]*(?:token|secret|api[ _-]?key){_IS}|bearer )"),
            Pattern(r"[^\s:/@]+:[^\s/@]+@", preceded_by=r"[a-z]+://"),
        ),
        kinds=_SECRET,
    ),
]
