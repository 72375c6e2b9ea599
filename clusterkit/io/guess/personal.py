"""Which columns point at people."""

import re
import unicodedata
from collections.abc import Collection

PERSONAL = "personal"
_MOST_PLAIN_LEVELS = 5  # a column of so few is a category, whatever its name
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.[^\W\d_]{2}")
_DIALLED = r"\+?(\(\d+\)|\d)([-. /]?(\(\d+\)|\d))+( ?(x|ext\.?) ?\d+)?"
_PHONE = re.compile(rf"(?=(\D*\d){{9}}|\+(\D*\d){{7}}){_DIALLED}|\d{{3}}-\d{{4}}", re.I)
_RANGE = re.compile(r"\d*0-\d*[09]|[\d.]+-\d+\.\d+|\d+\.\d+")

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
    rf"({_NAMES})s?( ?\d)?|(.* )?({_PEOPLE})( ?\d)?|(created|assigned|approved) (by|to)"
    rf"|(.* )?({_CONTACTS})( ?(address|number|num|no|nr|line|id))?( ?\d)?"
)
_LEAST_DIALLED = 1e6


def is_personal(name: str, levels: Collection[str]) -> bool:
    """By the look of its distinct cells or, if it has more than a few, by its name."""
    cells = [level[:200] for level in levels if any(map(str.isalnum, level))]
    phones = sum(bool(_PHONE.fullmatch(cell)) and not _RANGE.fullmatch(cell) for cell in cells)
    if 2 * phones >= max(1, len(cells)) or any(map(_EMAIL.search, cells)):
        return True
    return len(levels) > _MOST_PLAIN_LEVELS and _has_personal_name(name)


def are_contact_numbers(name: str, least: float) -> bool:
    """Of a column of numbers, with its smallest: years at an address are no phone numbers."""
    return least >= _LEAST_DIALLED and _has_personal_name(name)


def _has_personal_name(name: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return bool(_PERSONAL.fullmatch(re.sub(r"[\W_]+", " ", spaced).strip().casefold()))
