"""Which columns point at people."""

import re
import unicodedata
from collections.abc import Collection

from clusterkit.io.guess.roles import IDENTIFIER, is_id_name

PERSONAL = "personal"
_MOST_PLAIN_LEVELS = 5  # a column of so few is a category, whatever its name
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.[^\W\d_]{2}")
# With a country's code, in three groups or more, or a local number by itself.
_PHONE = re.compile(
    r"\+\d([-. ()]{0,2}\d){6}|(?<![\d.])\(?\d{2,5}\)?[-./ ]?\d{2,4}[-. ]\d{3,4}(?![\d.-])"
    r"|^(0\d([-. ]?\d){7,}|\d{3}-\d{4})$"
)
_RANGE = re.compile(r"\d*00-\d*(00|99)|\d+\.\d+|\d{1,3}([ .]000)+|(19|20)\d\d-(19|20)\d\d")

# Names are matched as lower-case words with single spaces: FirstName is "first name".
_PEOPLE = (
    "customer|cust|client|patient|person|user|member|employee|emp|student|pupil|teacher|doctor"
    "|physician|nurse|manager|supervisor|owner|author|agent|rep|salesperson|driver|passenger|guest"
    "|player|participant|respondent|applicant|candidate|donor|tenant|buyer|seller|host|reviewer"
    "|sender|recipient|assignee|holder|cardholder|contact|spouse|mother|father|parent|child|kin"
    "|staff|kunde|cliente"
)
_NAMES = (
    rf"name|(.* )?(first|last|full|given|family|middle|maiden|fore|sur|nick|f|l|screen|{_PEOPLE})"
    r"( s)? ?name( .*)?|name (first|last|full)|(.* )?(vorname|nachname|apellido|prénom)"
    rf"|name of (the )?({_PEOPLE})|nombre|nom|nome|naam|navn|namn|姓名|氏名|имя|фио"
)
_CONTACTS = (
    "e? ?mail|(tele|cell|mobile|home|work)?phone|tel|telefon|teléfono|téléphone|mobile|cell|fax"
    "|address|addr|adresse|dirección|street|strasse|ssn|passport|iban|ip|login"
)
_PERSONAL = re.compile(
    rf"({_NAMES})s?( ?\d)?|(.* )?({_PEOPLE})( ?\d)?|.+ by|assigned to|(.* )?initials"
    rf"|(.* )?({_CONTACTS})( ?(address|number|num|no|nr|line|id))?( ?\d)?"
)


def is_contact(text: str) -> bool:
    """Whether it holds an e-mail address or a phone number."""
    text = text[:200]
    phone = _PHONE.search(text)
    digits = sum(map(str.isdigit, text))
    is_phone = phone and not _RANGE.fullmatch(text) and (digits >= 9 or phone[0] == text)
    return bool(is_phone or _EMAIL.search(text))


def why_private(name: str, levels: Collection[str]) -> str | None:
    """Of text, by the look of its distinct cells or, if it has more than a few, by its name."""
    has_many = len(levels) > _MOST_PLAIN_LEVELS
    if any(map(is_contact, levels)) or (has_many and _has_personal_name(name)):
        return PERSONAL
    return IDENTIFIER if has_many and is_id_name(name) else None


def _has_personal_name(name: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    spaced = re.sub(r"(?<=\S)\s*[(\[].*", "", spaced)  # as in "Phone (work)"
    return bool(_PERSONAL.fullmatch(re.sub(r"[\W_]+", " ", spaced).strip().casefold()))
