"""Detects people's names in English prose, by word lists, by nearby words, and by the model if there is one."""

import polars as pl

from masking.columns import TEXT_ONLY
from masking.detector import Detector, Likelihood
from masking.detectors.places import KINDS_AFTER
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, overlaps
from masking.lexicon import PLACE, WORD, WordFlags, is_known_as, look_up

TITLES = "mr|mrs|ms|mx|miss|dr|prof|professor|sir|dame|rev|herr|frau|mme|mlle|sra|srta"
PARTICLES = "van|von|der|den|de|del|della|di|da|dos|du|la|le|bin|ibn|al|el|ter|ten"
GRAMMAR = (
    "a|i|an|the|and|or|but|if|in|on|at|to|of|for|from|by|with|as|is|are|was|were|be|am|do|did|has|had|have|can|so|no"
    "|not|he|she|it|we|you|they|me|my|his|her|our|your|their|this|that|there|here|who|what|when|how|why|any|all|see"
    "|hi|hello|hey|dear|thanks|thank|please|yes|ok|re|one|new|then|than|too|also"
)
_NOBODY = (
    f"{GRAMMAR}|{TITLES}|(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|july|september|october"
    "|november|december|madam|team|customer|support|everyone|god|christmas|easter|america|nan|null|x{2,}"
    "|iban|pin|sim|vin|sin|ach|eta|asap"
)
_MONTHS = "jan|feb|mar|apr|april|may|jun|june|jul|aug|august|sep|sept|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
NOT_A_PERSON = (
    "inc|llc|ltd|plc|gmbh|corp|corporation|co|company|group|bank|university|college|school|hospital|clinic|airport"
    "|county|city|center|centre|hotel|church|foundation|institute|associates|partners|holdings|services|financial"
    "|insurance|capital|systems|technologies|solutions|international|motors|airlines|mortgage|finance|credit|card|act|river"
)
_NAMES_SOMEONE = r"name(?: is|'s| was|\s*[:=?])|named|\bi am|\bi'm|\bcall me|\bsigned(?: by)?|\battn|\bc/o"
_GREETS = (
    r"\b(?:hi|hello|hey|dear|thanks|regards|sincerely|cheers|this is|(?:spoke|speak\w*|talk\w*|met|meet\w*) (?:to|with)"
    r"|ask\w*(?: for)?|tell|told|call(?:ed)?|says|said|contact|cc|patient|client|customer|agent|manager|colleague"
    r"|wife|husband|son|daughter|mother|father|brother|sister|friend)"
)
_ACTS = r"^(?:['\x{2019}]s)?,? (?:said|says|called|phoned|wrote|writes|asked|told|emailed|replied|lives|wants|who)\b"


def _is(words: str) -> pl.Expr:
    return pl.col("folded").str.contains(f"^(?:{words})$")


def _last(name: str) -> pl.Expr:
    return pl.col(name).shift(fill_value=False)


def _next(name: str) -> pl.Expr:
    return pl.col(name).shift(-1, fill_value=False)


def _classified(corpus: Corpus) -> pl.DataFrame:
    """Return the words that could be part of a name or be its title, each with flags for what it looks like."""
    words = corpus.words.with_columns(known=look_up(corpus.words["folded"])).with_row_index("number")
    is_capital = pl.col("text").str.contains(r"^\p{Lu}")
    is_linking = pl.col("folded").is_in([*PARTICLES.split("|"), *TITLES.split("|")])
    might_be = is_capital | ~is_known_as(WORD) | is_known_as(WordFlags.POPULAR_FIRST_NAME | WordFlags.POPULAR_LAST_NAME)
    words = words.filter((might_be | is_linking) & (pl.col("folded") >= "a")).with_columns(capital=is_capital)
    is_next = (pl.col("number").diff() == 1) & (pl.col("row").diff() == 0)
    gap_start = words.select(pl.when(is_next).then(pl.col("end").shift()).otherwise("start")).to_series()
    length = pl.col("end") - pl.col("start")
    is_popular = is_known_as(WordFlags.POPULAR_FIRST_NAME | WordFlags.POPULAR_LAST_NAME)
    return words.with_columns(
        gap=corpus.between(gap_start, words["start"]),
        title=_is(TITLES),
        particle=_is(PARTICLES),
        nobody=_is(f"{_NOBODY}|{NOT_A_PERSON}"),
        initial=(length == 1) & pl.col("folded").str.contains(r"^\p{Ll}$"),
        shouted=(length > 1) & (pl.col("text") == pl.col("text").str.to_uppercase()),
        plain=(length > 2)
        & (~is_known_as(WORD) | (is_popular & ~is_known_as(WordFlags.EVERYDAY_WORD)))
        & ~_is(_MONTHS),
        first=is_known_as(WordFlags.FIRST_NAME) & (is_popular | ~is_known_as(WordFlags.EVERYDAY_WORD)),
        last=is_known_as(WordFlags.LAST_NAME | WordFlags.RARE_LAST_NAME)
        & (is_popular | ~is_known_as(WordFlags.EVERYDAY_WORD)),
        unknown=(pl.col("known") == 0) & (length > 2),
    )


def _runs(words: pl.DataFrame) -> pl.DataFrame:
    """Group neighbouring words that may be one name, and return each group with what is known of its words."""
    c = pl.col
    is_dotted = c("gap").is_in([". ", "."]) & (_last("initial") | _last("title"))
    words = words.with_columns(joined=c("gap").is_in([" ", "\xa0", "-", "'", "\u2019"]) | is_dotted)
    words = words.with_columns(
        titled=c("joined") & _last("title") & (_last("capital") | ~_is("mx|ms|dr|miss|rev").shift() | c("plain")),
        given=c("first") & c("plain") & ~c("nobody"),
        listed=(c("first") | c("last")) & ~c("nobody"),
        middle=c("initial")
        & _next("joined")
        & ((c("joined") & _last("first")) | (c("capital") & ~_is("a|i")) | _is("o|d")),
    )
    follows = c("joined") & (_last("given") | _last("middle"))
    in_capitals = c("capital") & (
        c("listed") | (c("unknown") & ~c("shouted")) | c("titled") | (follows & _last("capital"))
    )
    in_small = c("plain") & (
        c("given") | ((c("listed") | c("unknown")) & (c("titled") | (follows & ~_last("capital"))))
    )
    in_small |= follows & ~_last("capital") & is_known_as(WordFlags.POPULAR_LAST_NAME)
    in_capitals |= c("capital") & c("plain") & c("joined") & (_last("middle") | _last("particle"))
    words = words.with_columns(name=(in_capitals | in_small) & ~c("nobody") & ~c("initial"))
    words = words.with_columns(link=(c("middle") | c("particle")) & _next("joined") & ~c("name"))
    before_name = _next("name") | (_next("link") & c("name").shift(-2, fill_value=False))
    words = words.with_columns(member=c("name") | (c("link") & before_name))
    words = words.with_columns(run=(~(c("joined") & _last("member"))).cum_sum()).filter("member")
    is_thing = is_known_as(PLACE) & ~is_known_as(WordFlags.POPULAR_FIRST_NAME | WordFlags.POPULAR_LAST_NAME)
    words = words.with_columns(
        sure=c("listed") & c("plain") & ~is_thing & is_known_as(WordFlags.FIRST_NAME | WordFlags.LAST_NAME),
        popular=is_known_as(WordFlags.POPULAR_FIRST_NAME | WordFlags.POPULAR_LAST_NAME),
        foreign=c("plain") & ~is_known_as(WordFlags.MAJOR_PLACE | WordFlags.PROPER_NOUN),
        region=is_known_as(WordFlags.MAJOR_PLACE),
    )
    return words.group_by("run").agg(
        c("start", "titled", "first", "given").first(),
        c("end", "last").last(),
        c("name").sum().alias("count"),
        (c("middle") & c("link")).any().alias("has_initial"),
        c("sure", "popular", "foreign", "region", "plain").any(),
        _is(_MONTHS).any().alias("month"),
        (c("capital") & ~c("shouted")).any().alias("capital"),
    )


def _from_lists(corpus: Corpus) -> pl.DataFrame:
    runs = _runs(_classified(corpus))
    c = pl.col
    before = corpus.before(runs, 24)
    after = corpus.after(runs, 16)
    runs = runs.with_columns(
        named=before.str.contains(rf"(?i-u)(?:{_NAMES_SOMEONE})[\s:,]+$"),
        greeted=before.str.contains(rf"(?i-u){_GREETS}[\s:,]+$") | after.str.contains(f"(?i){_ACTS}"),
        thing=(
            after.str.contains(rf"^,? (?i:{NOT_A_PERSON})(?-u:\b)|^ (?i:{KINDS_AFTER})(?-u:\b)|^ &")
            & after.str.contains(r"^,? [\p{Lu}&]")
        )
        | before.str.contains(r"(?-u:\b)(?:New|San|Santa|Los|Las|St\.?|Saint|Fort|Lake|Mount) $"),
        stands_out=(before.str.contains(r"(?-u:\b)\p{Ll}+,? $") & ~after.str.contains(r"^ \p{Lu}"))
        | after.str.contains(r"^, \p{Lu}\p{Ll}"),
        led_to=before.str.contains(r"(?i-u)\b(?:in|at|near|the|an?) $"),
    )
    several = c("count") > 1
    could_be = c("sure") | c("foreign")
    is_whole = (c("first") & (c("last") | c("given") | c("foreign"))) | c("has_initial")
    is_likely = (several & is_whole & (could_be | c("popular"))) | (
        c("named") & (could_be | (c("capital") & c("popular")))
    )
    stands_alone = ~c("region") & ~c("led_to")
    is_possible = pl.any_horizontal(
        c("greeted") & (c("sure") | (c("capital") & (c("foreign") | c("popular")))),
        c("has_initial") & c("capital") & c("plain"),
        stands_alone & c("stands_out") & c("capital") & c("popular") & ~c("month"),
        stands_alone & c("sure") & (c("capital") | c("popular")),
    )
    grades = [
        (c("titled"), Likelihood.VERY_LIKELY),
        (c("thing"), Likelihood.VERY_UNLIKELY),
        (is_likely, Likelihood.LIKELY),
        (is_possible, Likelihood.POSSIBLE),
        (pl.lit(True), Likelihood.UNLIKELY),
    ]
    likelihood = pl.coalesce(pl.when(holds).then(grade.value) for holds, grade in grades)
    return runs.select("start", "end", likelihood=likelihood.cast(pl.Int64))


def find_names(corpus: Corpus) -> pl.DataFrame:
    found = _from_lists(corpus)
    entities = corpus.entities
    if entities is None:
        return found
    people = entities.filter(label="PER").select("start", "end", likelihood=pl.lit(Likelihood.LIKELY.value, pl.Int64))
    # The model settles what the lists leave in doubt. Where it sees only half a name, they give the rest.
    steps = overlaps(found, people).cast(pl.Int64) - overlaps(found, entities.filter(pl.col("label") != "PER"))
    return pl.concat([people, found.with_columns(likelihood=(pl.col("likelihood") + steps).clip(1, 5))])


def _part_of_names(name: str, cut: str) -> Detector:
    """Return a detector of first or of last names. A name of one word counts as both."""

    def search(corpus: Corpus) -> pl.DataFrame:
        found = find_names(corpus)
        dropped = corpus.quotes(found).str.extract(cut, 0).str.len_chars().fill_null(0)
        return found.with_columns(pl.col("start") + dropped if cut.startswith("^") else pl.col("end") - dropped)

    return Detector(InfoType.PERSON_NAME, technique=name.lower(), search=search, by_default=False, text_name=name)


DETECTORS = [
    Detector(
        InfoType.PERSON_NAME,
        r"(?:first|given|middle|fore|last|family|sur|maiden|full|legal|display|preferred) ?names?|[fl] ?name"
        r"|^(?:first|last|middle|maiden)$|vorname|nachname|prenom|apellidos?|cognome|card ?holder"
        r"|real ?name|prénom|voornaam|achternaam"
        r"|sobrenome|familienname|nom de famille|nome completo|nombre completo|nazwisko|imię|фамилия|имя|фио"
        r"|^(?:姓|名|氏名|姓名|名前|苗字|名字|이름|성명)$"
        r"|(?:customer|client|contact|person|patient|employee|owner|holder|member|recipient|sender|spouse|guardian"
        r"|manager|student|guest|beneficiary|author|doctor|agent|billing|shipping) ?name|emergency contact|next of kin",
        "full_name",
        search=find_names,
        kinds=TEXT_ONLY,
    ),
    _part_of_names("FIRST_NAME", r"\s+\S+$"),
    _part_of_names("LAST_NAME", r"^\S+\s+"),
]
