"""Lists the English words that say whether a word beside them is someone's name."""

from enum import IntFlag, auto

from masking.detectors.places import KINDS_AFTER
from masking.lexicon.name_weights import Usage

TITLES = "mr|mrs|ms|mx|miss|dr|prof|professor|sir|dame|rev|herr|frau|mme|mlle|sra|srta"
PARTICLES = "van|von|der|den|de|del|della|di|da|dos|du|la|le|bin|ibn|al|el|ter|ten"
GRAMMAR = (
    "a|i|an|the|and|or|but|if|in|on|at|to|of|for|from|by|with|as|is|are|was|were|be|am|do|did|has|had|have|can|so|no"
    "|not|he|she|it|we|you|they|me|my|his|her|our|your|their|this|that|there|here|who|what|when|how|why|any|all|see"
    "|hi|hello|hey|dear|thanks|thank|please|yes|ok|re|one|new|then|than|too|also"
)
NOT_A_PERSON = (
    "inc|llc|ltd|plc|gmbh|corp|corporation|co|company|group|bank|university|college|school|hospital|clinic|airport"
    "|county|city|center|centre|hotel|church|foundation|institute|associates|partners|holdings|services|financial"
    "|insurance|capital|systems|technologies|solutions|international|motors|airlines|mortgage|finance|credit|card|act|river"
)


class Cue(IntFlag):
    """These flags begin above those of `Usage`, so that one number holds both."""

    NOBODY = max(Usage) << 1
    """The word is part of no name, unless it follows a title."""
    CALENDAR = auto()
    TITLE = auto()
    ROLE = auto()
    """The word is a rank, a job or a relation."""
    PARTICLE = auto()
    SUFFIX = auto()
    GREETING = auto()
    CLOSING = auto()
    NAMING = auto()
    BEGINS_INTRODUCTION = auto()
    ENDS_INTRODUCTION = auto()
    CONTACT = auto()
    """A person follows this verb, as in "ask Ida"."""
    CONVERSING = auto()
    """A preposition and a person follow this word, as in "spoke to Ida"."""
    PREPOSITION = auto()
    COMPANION = auto()
    ACTION = auto()
    """A person comes before this word, as in "Ida said"."""
    AUXILIARY = auto()
    """The subject of a sentence comes before this word, but need not be a person."""
    PRONOUN = auto()
    CONJUNCTION = auto()
    DETERMINER = auto()
    LOCATING = auto()
    TRAVELLING = auto()
    PLACE_PREFIX = auto()
    PLACE_KIND = auto()
    AREA = auto()
    INSTITUTION = auto()
    LEGAL_FORM = auto()
    ENGLISH = auto()
    FOREIGN = auto()
    """The word is frequent in another European language."""


_RANKS = (
    "president|senator|sen|congressman|congresswoman|rep|governor|gov|mayor|minister|secretary|chancellor|ambassador"
    "|councillor|premier|chairman|chairwoman|judge|attorney|officer|detective|sheriff|deputy|inspector|constable|gen"
    "|colonel|col|captain|capt|lieutenant|lt|sergeant|sgt|admiral|commander|pastor|rabbi|imam|sheikh|sheik|mullah"
    "|ayatollah|reverend|doctor|nurse|coach|chef|uncle|aunt|auntie|grandma|grandpa|mister|princess|emperor"
)
_ROLES = (
    "wife|husband|son|daughter|mother|father|brother|sister|cousin|nephew|niece|mom|mum|dad|grandson|granddaughter"
    "|friend|buddy|boyfriend|girlfriend|fiance|fiancee|partner|neighbor|neighbour|roommate|colleague|coworker|boss"
    "|patient|client|customer|tenant|landlord|guest|student|caller|applicant|employee|owner|founder|manager|director"
    "|supervisor|assistant|agent|representative|advisor|adviser|analyst|consultant|spokesman|spokeswoman|spokesperson"
    "|leader|lawyer|realtor|salesman|receptionist|waiter|waitress|bartender|stylist|technician|mechanic|plumber"
    "|dentist|vet|surgeon|therapist|teacher|instructor|trainer|tutor|author|writer|editor|reporter|journalist|artist"
    "|singer|actor|actress|poet|photographer|assignee|reviewer|ceo|cfo|cto|vp"
)
_BLANKED = "|".join("x" * length for length in range(2, 17))
CUE_WORDS = {
    Cue.NOBODY: (
        f"{GRAMMAR}|{TITLES}|{NOT_A_PERSON}|{_RANKS}|{_ROLES}|monday|tuesday|wednesday|thursday|friday|saturday|sunday"
        "|january|february|july|september|october|november|december|madam|team|support|everyone|god|christmas|easter"
        "|america|nan|null|iban|pin|sim|vin|sin|ach|eta|asap|fyi|cc|bcc|fw|fwd|attn|ps|pm|regards|cheers|sincerely"
        f"|sorry|im|ive|its|thats|theres|subject|sent|date|email|phone|fax|tel|{_BLANKED}"
    ),
    Cue.CALENDAR: (
        "jan|feb|mar|march|apr|april|may|jun|june|jul|aug|august|sep|sept|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
    ),
    Cue.TITLE: TITLES,
    Cue.ROLE: f"{_RANKS}|{_ROLES}|general|justice|king|queen|prince|lord|lady|pope|bishop|server|driver|host|guide",
    Cue.PARTICLE: f"{PARTICLES}|abu|bint|ben|ul|ud|das|af|av|zu|st",
    Cue.SUFFIX: "jr|jnr|sr|snr|phd|esq|dds|cpa|rn",
    Cue.GREETING: "hi|hello|hey|hiya|dear|thanks|thx|regards|rgds|sincerely|cheers|bye|sorry|congrats|congratulations",
    Cue.CLOSING: "thanks|regards|sincerely|cheers|wishes|yours|truly|faithfully|best|love|morning|afternoon|birthday",
    Cue.NAMING: "named|name|surname|attn|signed|signature",
    Cue.BEGINS_INTRODUCTION: "name|i|call|signed|c|this|it|thank",
    Cue.ENDS_INTRODUCTION: "is|s|was|am|m|me|o|by|you",
    Cue.CONTACT: (
        "ask|asked|asking|tell|tells|told|telling|call|called|calling|phoned|rang|contact|contacted|emailed|texted"
        "|ping|cc|bcc|met|meet|thank|thanked|remind|reminded|invite|invited|inform|informed|notify|notified|let|hire"
        "|hired|married|says|said|writes|wrote|per"
    ),
    Cue.CONVERSING: (
        "spoke|spoken|speak|speaking|talk|talked|talking|met|meet|meeting|chat|chatted|discuss|discussed|check|checked"
        "|work|worked|working|dealt|deal|agree|agreed|ask|asked|according|assign|assigned|reassigned|forward|forwarded"
        "|escalated|thanks|kudos|married|said|wrote|reply|replied|heard|call|message|email|note|letter|lunch|written"
        "|posted|sent|reviewed|approved|reported|submitted|created|edited|updated|added|helped|served|greeted|seen"
    ),
    Cue.PREPOSITION: "to|with|w|for|from|by|of",
    Cue.COMPANION: "with|by",
    Cue.ACTION: (
        "said|says|called|calls|phoned|rang|wrote|writes|asked|asks|told|tells|emailed|replied|responded|answered"
        "|lives|wants|wanted|who|whom|whose|thinks|thought|believes|knows|knew|feels|felt|likes|loves|agreed|agrees"
        "|argued|argues|mentioned|explained|suggested|recommended|noted|added|claimed|insisted|admitted|denied"
        "|promised|confirmed|requested|complained|apologized|apologised|helped|listened|spoke|talked|met|died|married"
        "|resigned|himself|herself"
    ),
    Cue.AUXILIARY: (
        "is|was|has|had|will|would|can|could|should|did|does|didn|doesn|isn|wasn|won|and|also|just|always|never|came"
        "|went|took|gave|made|got|sent|left|needs|works|please|began|became|brought|kept|ran|saw|found|gets|makes|goes"
        "|seems"
    ),
    Cue.PRONOUN: "he|she|his|her|him",
    Cue.CONJUNCTION: "and|or",
    Cue.DETERMINER: "the|a|an|my|our|your|their|his|any|some|every|each|another|no|new",
    Cue.LOCATING: "in|at|near|into|around|outside|across|throughout|via|using|on",
    Cue.TRAVELLING: "move|moved|moving|fly|flew|flying|flight|flights|drove|drive|trip|travel|shipped",
    Cue.PLACE_PREFIX: "new|san|santa|los|las|saint|st|fort|ft|lake|mount|mt|port|cape|hurricane|north|south|east|west",
    Cue.PLACE_KIND: f"{KINDS_AFTER}|beach|bay|lake|valley|island|islands|creek|springs|falls|hills|house|hall|bridge",
    Cue.AREA: "city|town|village|county|district|province|state|region|area|suburb|river|airport|brand",
    Cue.INSTITUTION: (
        f"{NOT_A_PERSON}|llp|lp|restaurant|cafe|grill|bar|pizza|salon|spa|inn|resort|store|market|mall|club|museum"
        "|theatre|theater|library|academy|station|stadium|energy|industries|enterprises|labs|software|media|news|award"
    ),
    Cue.LEGAL_FORM: "inc|llc|llp|lp|ltd|plc|gmbh|corp|co",
    Cue.ENGLISH: "the|and|of|to|for|with|that|this|you|it|have|from|are|not|at|my|be|we|he|she",
    Cue.FOREIGN: (
        "der|die|das|dem|und|ist|nicht|mit|fur|auf|ein|eine|ich|wir|sie|zu|wurde|hat|bitte|im|het|een|niet|voor|les"
        "|est|une|pour|pas|et|que|por|para|una|con|il|che|non|nao|och|att|og|ut|qui|sed"
    ),
}
