"""Detects street addresses as they are written in Europe and the Americas, postcodes, and the names of places."""

import numpy as np
import polars as pl

from masking.columns import TEXT_ONLY
from masking.detector import BOUNDARY, NO_SPANS, Detector, Likelihood, Pattern, labelled
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, overlaps, spans
from masking.inspection.phrases import alphanumerics_of, listed_in
from masking.lexicon import WORD, WordFlags, is_known_as, look_up, place_names

# Small classes keep the automata small. They cover the Latin, Greek and Cyrillic scripts.
_CAPITAL = r"[A-Z\x{c0}-\x{de}[\x{100}-\x{52f}&&\p{Lu}]]"
_LETTER = r"[A-Za-z\x{c0}-\x{52f}]"
_NAME = rf"{_CAPITAL}[{_LETTER}'\x{{2019}}-]*\.?"
_ANY_WORD = rf"{_LETTER}[{_LETTER}'\x{{2019}}-]*\.?"
_HOUSE = r"[0-9]{1,6}[A-Za-z]?(?:[/-][0-9]{1,4}[A-Za-z]?)?"
_ORDINAL = r"[0-9]{1,3}(?:st|nd|rd|th)?"
_COMPASS = r"(?:[NS][EW]?|[EW])"
_LINKS = r"(?:d[aeiou]|d[aeo]s|del|dell[aeo]|degli|dei|la|las|les?|los|van|der|den|von|de la)"

_PLAIN_KINDS = "street|avenue|road|boulevard|blvd|ave|rd|lane|parkway|pkwy|highway|hwy|crescent|terrace"
KINDS_AFTER = (
    f"{_PLAIN_KINDS}|st|str|drive|dr|ln|court|ct|place|pl|way|close|circle|cir|square|sq|trail|loop|row|plaza|alley"
    "|gardens|grove|hill|park|walk|mews|quay|pike|turnpike|ridge|heights|crossing|manor|path|route|broadway|parade"
)
_KINDS_BEFORE = (
    r"rue|avenue|av|avda|avenida|boulevard|bd|chemin|impasse|all[ée]e|quai|cours|calle|carrer|carretera|camino|paseo"
    r"|plaza|rua|travessa|pra[çc]a|largo|estrada|alameda|viale|vicolo|piazza|piazzetta|corso|strada|ul|ulica|aleja"
    r"|jalan|ул|улица|οδός|λεωφόρος"
)
_AMBIGUOUS_BEFORE = "Via|Place|Route|Am|An der|Im|Al|Pl|Na|Nám"
_ENDINGS = (
    r"stra(?:ss|ß)e|str\.|weg|gasse|allee|platz|damm|ufer|straat|laan|plein|gracht|dreef|kade|gade|vej|stræde|gatan?"
    r"|vägen|gränd|veien|vegen|vei|stien|katu|tie|kuja|braut|vegur|stræti"
)
_KINDS_BETWEEN = rf"(?i:{_ENDINGS}|utca|út|útja|tér|krt|rkp|u|tee|iela|ulica|cesta|ulice|väg|gate|caddesi|sokak)\.?"
_UNIT = r"(?i:apt|apartment|suite|ste|unit|flat|floor|room|building|bldg)\.? ?#?(?:[0-9]{1,5}[A-Za-z]?|[A-Z][0-9]{0,4})"
_BREAK = r"(?:[ ,]*\r?\n[ ,>]*|[ ,]{1,3})"
_POSTCODE = (
    r"(?:[0-9]{5}(?:-[0-9]{3,4})?|[0-9]{4}(?:-[0-9]{3}| ?[A-Z]{2})?|[0-9]{3} [0-9]{2}|[0-9]{2}-[0-9]{3}"
    r"|[A-Z]{1,2}[0-9][A-Z0-9]? ?[0-9][A-Z]{2}|[A-Z][0-9][A-Z] ?[0-9][A-Z][0-9])"
)
_TOWN_WORD = rf"{_CAPITAL}[{_LETTER}'-]*"
_NUMBERS_BEFORE = rf"(?:{_UNIT}{_BREAK})?(?:[0-9]{{1,6}} )?"

_STREETS = (
    Pattern(
        rf"{BOUNDARY}{_HOUSE},? (?:(?:{_NAME}|{_ORDINAL}) ){{1,4}}(?i:{KINDS_AFTER}){BOUNDARY}"
        rf"(?:\.? {_COMPASS}{BOUNDARY})?",
        valid=lambda found: found.str.contains(rf" \p{{Lu}}\S*$| (?:{_PLAIN_KINDS}|st)$"),
    ),
    Pattern(
        rf"{BOUNDARY}{_HOUSE} (?:(?:[a-z]+|{_ORDINAL}) ){{1,3}}(?:{_PLAIN_KINDS}|st){BOUNDARY}",
        Likelihood.POSSIBLE,
        lambda found: (
            ~found.str.contains(
                " (?:the|an?|of|on|in|to|and|or|for|my|our|this|that|[a-z]*(?:mile|minute|year|day)s?) "
            )
        ),
    ),
    Pattern(
        rf"{BOUNDARY}{_HOUSE},? (?i:{_KINDS_BEFORE})\.?(?: {_LINKS}){{0,2}} (?:[dl]')?{_ANY_WORD}"
        rf"(?:(?: {_LINKS})? {_TOWN_WORD}){{0,3}}"
    ),
    Pattern(
        rf"(?:{BOUNDARY}(?i:{_KINDS_BEFORE})\.?(?: {_ANY_WORD}){{1,4}}"
        rf"|{BOUNDARY}(?:{_AMBIGUOUS_BEFORE})\.?(?:(?: {_LINKS})? {_NAME}){{1,3}})"
        rf",? {_HOUSE}{BOUNDARY}",
        valid=lambda found: ~found.str.contains(" (?:the|at|on|in|to|and|for|of|is|was|since) "),
    ),
    Pattern(
        rf"(?:{_NAME}[ -])?(?:{_LETTER}{{3,}}(?i:{_ENDINGS})|{_NAME} {_KINDS_BETWEEN}) {_HOUSE}{BOUNDARY}",
        valid=lambda found: ~found.str.contains(r"(?i)(?:sor|auntie|cutie|swee|boo|hat|kat)\w* [0-9]|(?-i: Gate )"),
    ),
    Pattern(
        rf"{BOUNDARY}(?i:p\.? ?o\.? box|post office box|postfach|postbus) [0-9]{{1,6}}"
        rf"|{BOUNDARY}(?i:(?:psc|unit|cmr) [0-9]{{1,5}},? box [0-9]{{1,5}}|(?:uss|usns|usnv|uscgc) [a-z]+)"
        rf"{_BREAK}(?i:[adf]po,? a[aep]) [0-9]{{5}}"
    ),
)
# A street with no word that says so: what is around it must.
_BARE_STREET = rf"{_TOWN_WORD}(?:\.? (?:{_LINKS} )?{_TOWN_WORD}){{0,3}}\.? [0-9]{{1,4}}[A-Za-z]?{BOUNDARY}"
_SAYS_ADDRESS = (
    rf"(?i)(?:address|addr|anschrift|adresse|(?:live[sd]?|living|resides?|residing|located) (?:at|on)"
    rf"|(?:ship|deliver|sen[dt]|mail|move)\w*(?: \w+){{0,2}} to)(?: is| was| to| with)?[\s:,]+{_NUMBERS_BEFORE}$"
)
_REST = (
    rf"^(?:\.?{_BREAK}(?:{_UNIT}|#[0-9]+[A-Z]?){BOUNDARY})?"
    rf"(?:(?:{_BREAK}{_TOWN_WORD}){{0,7}}{_BREAK}{_POSTCODE}{BOUNDARY}(?: {_TOWN_WORD})?)?"
)


def _find_addresses(corpus: Corpus) -> pl.DataFrame:
    found = _streets(corpus)
    if corpus.entities is not None:
        found = pl.concat([found, _numbered_places(corpus, corpus.entities.filter(label="LOC"))])
    if found.is_empty():
        return found
    before = corpus.before(found, 40).str.extract(f"{BOUNDARY}({_NUMBERS_BEFORE})$").str.len_chars().fill_null(0)
    rest = corpus.after(found, 160).str.extract(_REST, 0).str.len_chars().fill_null(0)
    return found.with_columns(start=pl.col("start") - before, end=pl.col("end") + rest)


def _streets(corpus: Corpus) -> pl.DataFrame:
    # Each has a house number, so only the text round digits is searched.
    rows = corpus.rows_with(f"{BOUNDARY}[0-9]")
    if not len(rows):
        return NO_SPANS
    numbered = corpus.subset(rows)
    near = _round_digits(numbered)
    windows = Corpus(numbered.quotes(near))
    found = pl.concat([*(pattern.find(windows) for pattern in _STREETS), _bare_streets(windows)])
    offsets = near["start"].to_numpy() + (corpus.starts[rows] - numbered.starts)[numbered.rows_of(near["start"])]
    moved = (offsets - windows.starts)[windows.rows_of(found["start"])]
    return found.with_columns(pl.col("start", "end") + moved)


def _round_digits(corpus: Corpus) -> pl.DataFrame:
    digits = np.flatnonzero((corpus.points >= ord("0")) & (corpus.points <= ord("9")))
    rows = corpus.rows_of(digits)
    starts = np.maximum(digits - 80, corpus.starts[rows])
    ends = np.minimum(digits + 81, corpus.ends[rows])
    is_apart = starts[1:] > ends[:-1]
    return spans(starts[np.append(True, is_apart)], ends[np.append(is_apart, True)])


def _bare_streets(corpus: Corpus) -> pl.DataFrame:
    found = corpus.matches(_BARE_STREET)
    if found.is_empty():
        return NO_SPANS
    before = corpus.before(found, 60)
    after = corpus.after(found, 60)
    known = look_up(alphanumerics_of(corpus.quotes(found).str.extract(r"(\pL+)\.? [0-9]")))
    is_foreign = known.to_frame("known").select(~is_known_as(WORD | WordFlags.PROPER_NOUN)).to_series()
    is_foreign &= ~corpus.quotes(found).str.contains(r"(?:^| )[A-Z.]{2,6} [0-9]")  # as in 15 USC 1681
    has_unit = after.str.contains(rf"^\.?{_BREAK}{_UNIT}{BOUNDARY}")
    has_town = after.str.contains(
        rf"^{_BREAK}{_POSTCODE} {_TOWN_WORD}|^(?:{_BREAK}{_TOWN_WORD}){{1,4}}{_BREAK}{_POSTCODE}{BOUNDARY}"
    )
    has_number = before.str.contains(rf"{BOUNDARY}[0-9]{{2,6}} $")
    is_street = has_unit | (is_foreign & (has_town | has_number | before.str.contains(_SAYS_ADDRESS)))
    return found.filter(is_street).with_columns(likelihood=pl.lit(int(Likelihood.POSSIBLE), pl.Int64))


def _numbered_places(corpus: Corpus, places: pl.DataFrame) -> pl.DataFrame:
    """Return those of the model's places that are followed by what looks like a house number."""
    number = corpus.after(places, 12).str.extract(r"^(\.? [0-9]{1,3}[A-Za-z]?)(?:$|[,\n]|\.(?:\s|$))").str.len_chars()
    found = places.select("start", end=pl.col("end") + number, likelihood=pl.lit(int(Likelihood.POSSIBLE), pl.Int64))
    return found.drop_nulls()


def _find_places(corpus: Corpus) -> pl.DataFrame:
    found = listed_in(corpus, place_names())
    quotes = corpus.quotes(found)
    is_led_to = corpus.before(found, 10).str.contains(rf"(?i){BOUNDARY}(?:in|at|to|from|near|of) $")
    found = found.with_columns(
        known=look_up(alphanumerics_of(quotes)), is_long=quotes.str.contains(" "), is_led_to=is_led_to
    )
    is_plain = ~is_known_as(WORD | WordFlags.FIRST_NAME | WordFlags.POPULAR_LAST_NAME)
    is_major = is_known_as(WordFlags.MAJOR_PLACE) & ~is_known_as(WordFlags.EVERYDAY_WORD)
    likelihood = (
        int(Likelihood.UNLIKELY) + (is_plain | is_major | pl.col("is_long")).cast(pl.Int64) + pl.col("is_led_to")
    )
    found = found.filter(quotes.str.contains(r"^\p{Lu}")).select("start", "end", likelihood=likelihood)
    entities = corpus.entities
    if entities is not None:
        named = entities.filter(label="LOC")
        named = spans(named["start"], named["end"]).with_columns(likelihood=pl.lit(int(Likelihood.LIKELY), pl.Int64))
        found = pl.concat([found.filter(~overlaps(found, entities)), named])
    return pl.concat([found, _find_addresses(corpus)])


DETECTORS = [
    Detector(
        InfoType.STREET_ADDRESS,
        r"(?:address|addr|street)(?: ?(?:line|name))? ?\d?|stra(?:ss|ß)e|adresse|anschrift|direcci[oó]n|indirizzo"
        r"|^via$|^rue$|^calle$|^rua$|straat|endere[cç]o|adres|ulica|адрес|住所|地址|주소",
        "street_address",
        search=_find_addresses,
        kinds=TEXT_ONLY,
    ),
    Detector(
        InfoType.POSTAL_CODE,
        r"zip(?: ?code| ?\d)?|post(?:al)? ?code|postal|plz|cep|postleitzahl|code postal"
        r"|c[oó]digo postal|^cap$|郵便番号|邮编",
        "postcode",
        (
            Pattern(
                rf"{BOUNDARY}(?:[A-Z]{{1,2}}[0-9][A-Z0-9]? [0-9][ABD-HJLNP-UW-Z]{{2}}"
                rf"|[A-Z][0-9][A-Z] [0-9][A-Z][0-9]){BOUNDARY}"
            ),
            labelled("zip|post|postal|postcode|zipcode", _POSTCODE),
        ),
    ),
    Detector(
        InfoType.LOCATION,
        r"city|town|village|county|district|birth ?place|place of birth|hometown|ort|stadt|ville"
        r"|ciudad|citt[aà]|cidade|wohnort|woonplaats|locality",
        "city",
        search=_find_places,
        kinds=TEXT_ONLY,
        by_default=False,
    ),
]
