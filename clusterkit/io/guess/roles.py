"""Guesses at what a column is: a measurement, an identifier, a date or a personal detail.

A name suggests; the values decide.
"""

import re
import unicodedata
from collections.abc import Callable, Collection

import numpy as np

from clusterkit.io import arrow
from clusterkit.io.columns import (
    DATES,
    EMPTY,
    IDENTIFIER,
    ROW_NUMBERS,
    TEXT,
    TRUE_FALSE,
    Reason,
)
from clusterkit.io.numerals import UNIT
from clusterkit.support.arrays import Flags, Floats

# Names are matched as lower-case words with single spaces: CustomerID is "customer id".
_PERSON = "customer|client|patient|subject|participant|respondent"
_THING = (
    f"{_PERSON}|cust|user|member|emp|employee|student|player|passenger|person|household|account"
    "|order|invoice|transaction|ticket|policy|loan|item|product|store|record|row|sample|serial"
)
_SERIAL = "idx|index|key|no|nr|nro|num|number|n[uú]m[eé]ro|code"
_REGISTERS = "sku|plz|zip|fips|naics|isbn|gtin"
_ID_NAME = re.compile(
    r"|unnamed 0.*|row ?names?|id .*|kundennr"
    rf"|(.* )?(id|uid|identifier|({_REGISTERS})( ?({_SERIAL}))?|(post|postal) ?code)"
    rf"|{_PERSON}|(.* )?({_THING})((id|num|key)|( ({_SERIAL}))+)"
    r"|(gene|tax|movie|track|session|site|station|geo|object)id"
)
# A measurement could have one of these too: heat index, NO, Reynolds number.
_AMBIGUOUS_NAME = re.compile(
    rf"unnamed \d+|(.* )?({_SERIAL}|phone)|.*nummer|s[lr]?no|(obs|case|{_THING})( ?names?)?"
)
# A short name may run into its last word, as in PID and distcod. So do "lipid" and "totalcod".
_GLUED_NAME = re.compile(r"(.* )?(\wid|\w{3,}(code?|num|key))\d*")
_CONTACT_NAME = re.compile(
    r"(.* )?((tele|cell|mobile)?phone|tel|mobile|cell|fax|contact|ssn|passport)"
    r"( (number|num|no|nr|info))?( ?\d)?"
)
_LEAST_DIALLED = 1e6  # minutes on a mobile are fewer
# "Count of order id" and "spend per customer id" are figures about the things.
_FIGURE_NAME = re.compile(r"(n|num|count|nunique|distinct|sum|total|avg|mean|\w+ of|.* per) .*")
# What is measured along these may well run 1, 2, 3...
_AXES = (
    "time(step|point)?|t|date|year|yr|quarter|month|week|day|doy|hour|hr|minute|second|sec|ms"
    "|period|epoch|lag|tenure|duration|zeit|jahr|temps|tiempo|año|age|alter|edad|âge"
    "|dose|dosage|dosis|conc|concentration|y|z|lat|latitude|lon|lng|longitude|easting|northing"
    "|[xyz]?coord(inate)?|depth|altitude|elevation|distance|angle|wavelength"
)
_AMOUNTS = (
    "count|total|sum|amount|population|pop|income|salary|wage|price|cost|paid|spend|sale|revenue"
    "|profit|balance|budget|value|gdp|capita|area|volume|weight|mass|length|size|mileage|view"
    "|bid"
)
_ANSWERS = "class|label|target|y|species|variety|cultivar"
_CLASS_NAME = re.compile(
    rf"(.* )?({_ANSWERS}|category|cat|code|kind|type|group|status"
    r"|gender|sex|race|ethnicity|marital|region|country|state|zone|channel|segment|origin|site)"
)
_DATE_NAME = re.compile(r"(.* )?((?<!to )date|datetime|timestamp|dob)( .*)?|when|birthday")
_EVENT_NAME = re.compile(r"(.* )?\w+ed (at|on)( (utc|ms|ts|time))?")

_SERIAL_DAYS = (10_000, 73_050)  # as spreadsheets count, 1927 to 2099
_CLOCKS = (
    (693_962, 767_011),  # MATLAB's datenum
    (2_415_020, 2_488_070),  # Julian days
    *((1e8 * ticks, 4.1e9 * ticks) for ticks in (1, 1e3, 1e6, 1e9)),  # Unix time, 1973 to 2099
)
_DATED_SHARE = 0.9  # the rest may stand for "never", as 0 and 99991231 do
_LEAST_SERIALS = 3
_LEAST_ROWS = 20  # fewer whole numbers count up, or all differ, by chance
_LEAST_COUNT = 10  # 1 to 4, over and over, are the levels of a design
_STEPS_OF_ONE, _DISTINCT_SHARE, _VARIANCE_SHARE = 0.75, 0.9, 0.95
_EVEN_MIDDLE = 0.37  # of the range, which the middle half spans: 0.5 if even, about 0.3 if normal
_SAMPLE_CELLS, _SAMPLE_ROWS = 50_000, 100_000
_MOST_CODE_COLUMNS = 100

# Two numbers round a hyphen are a range, as 18-29 is, unless they are a year and its month. Any
# short word but a month would have made the cell a number with a unit.
DATE_TEXT = re.compile(
    r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}|\d{1,4}(/\d\d?|[-/.][A-Za-z]{3})$"
    r"|(1[89]|20)\d\d[-.](0?[1-9]|1[0-2])$|\d\d?:\d\d|\d{1,4} [A-Za-z]{3,5}$"
)
_YEAR_AND_WORD = re.compile(rf"(19|20)\d\d (?!{UNIT}$)\w+")

PERSONAL = "personal"
_MOST_PLAIN_LEVELS = 5  # a column of so few is a category, whatever its name
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.[^\W\d_]{2}")
# With a country's code, in three groups or more, or a local number by itself.
_PHONE = re.compile(
    r"\+\d([-. ()]{0,2}\d){6}|(?<![\d.])\(?\d{2,5}\)?[-./ ]?\d{2,4}[-. ]\d{3,4}(?![\d.-])"
    r"|^(0\d([-. ]?\d){7,}|\d{3}-\d{4})$"
)
_NO_PHONE = re.compile(r"\d*00-\d*(00|99)|\d+\.\d+|\d{1,3}([ .]000)+|(19|20)\d\d-(19|20)\d\d")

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
_PERSONAL_NAME = re.compile(
    rf"({_NAMES})s?( ?\d)?|(.* )?({_PEOPLE})( ?\d)?|.+ by|assigned to|(.* )?initials"
    rf"|(.* )?({_CONTACTS})( ?(address|number|num|no|nr|line|id))?( ?\d)?"
)


def may_be_label(name: str) -> bool:
    """Whether numbers under this name could be identifiers or dates."""
    words, kinds = (
        _words(name),
        (_ID_NAME, _AMBIGUOUS_NAME, _CONTACT_NAME, _GLUED_NAME, _DATE_NAME, _EVENT_NAME),
    )
    return any(kind.fullmatch(words) for kind in kinds)


def _is_id_name(name: str) -> bool:
    return bool(name) and _names_an_id(_words(name))


def is_class_name(name: str) -> bool:
    """Whether a few whole values under this name are likelier codes than ratings or counts."""
    return _CLASS_NAME.fullmatch(_words(name)) is not None


def is_answer_name(name: str) -> bool:
    """Whether the column is likely what the clusters are to be checked against."""
    return re.fullmatch(_ANSWERS, _words(name)) is not None


def label_reason(name: str | None, values: Floats, is_first: bool) -> str | None:
    """Why a column's numbers are not measurements, if they are not.

    `name` is None with no header. A column `is_first` if none before it is clustered.
    """
    words, values = "?" if name is None else _words(name), values[np.isfinite(values)]
    if not len(values):
        return None
    if _are_dates(words, values):
        return DATES
    # Further in, a blank name is as likely the rest of a merged cell.
    is_sure = _names_an_id(words) and (is_first or bool(words))
    is_named = _names_an_id(words) or _AMBIGUOUS_NAME.fullmatch(words)
    is_sure = is_sure or bool(_CONTACT_NAME.fullmatch(words) and values.min() >= _LEAST_DIALLED)
    if is_sure and _are_whole(values) and not _may_be_tallies(words, values):
        return IDENTIFIER
    if _mentions(words, f"{_AXES}|x"):
        return None
    if is_named and not _is_an_index(words) and _are_serials(values):
        return IDENTIFIER
    return ROW_NUMBERS if (is_first or is_named) and _count_rows(values) else None


def is_plain_id(name: str, values: Floats) -> bool:
    """Whether both the name and the values leave no doubt."""
    is_named = re.fullmatch("|(.* )?id", _words(name))
    return bool(is_named) and len(np.unique(values)) == len(values)


def date_note(name: str, values: Floats) -> str | None:
    """For a column with no `label_reason`: why it is used, though it may hold dates."""
    values = values[np.isfinite(values)]
    if _DATE_NAME.fullmatch(_words(name)) and len(values) and values.min() >= _SERIAL_DAYS[0]:
        return "its values are not in the range of dates"
    return None


def id_sign(name: str, values: Floats) -> str | None:
    """Likewise, what makes it look like an identifier."""
    words, values = _words(name), values[np.isfinite(values)]
    if not len(values) or _are_flags(values):
        return None
    if words and _names_an_id(words):
        is_like = words.endswith(("id", "code", "zip", "sku")) or _are_whole(values)
        return "is named like a code" if is_like else None
    is_named = _AMBIGUOUS_NAME.fullmatch(words) and not _is_an_index(words)
    is_named = is_named or (_GLUED_NAME.fullmatch(words) and not _is_a_quantity(words))
    if is_named and not _mentions(words, _AXES) and _look_like_codes(values):
        return "is named like a code, and holds nearly distinct whole numbers"
    if not _is_a_quantity(words) and _mark_groups(values, bool(is_named)):
        return "holds a different whole number for each run of rows"
    if words and not _is_a_quantity(words) and _sort_the_rows(values):
        return "holds nearly distinct whole numbers of one length, by which the rows are sorted"
    return None


def swamping_codes(names: list[str], values: Floats) -> list[int]:
    """The one or two columns of nearly distinct whole numbers that hold nearly all the variance.

    They could as well be counts, so only the name of a quantity clears them.
    """
    if len(values) < _LEAST_ROWS or len(names) < 2:
        return []
    sample = values[:: 1 + len(values) // max(2 * _LEAST_ROWS, _SAMPLE_CELLS // len(names))]
    with np.errstate(all="ignore"):
        given = np.isfinite(sample)
        means = sample.sum(axis=0, dtype=float, where=given) / given.sum(axis=0)
        variances = ((sample - means) ** 2).sum(axis=0, where=given) / given.sum(axis=0).clip(1)
        loudest = np.argsort(-variances)[: min(2, len(names) // 2)]
        is_enough = variances[loudest].cumsum() > _VARIANCE_SHARE * variances.sum()
    columns: list[int] = loudest[: is_enough.argmax() + 1].tolist() if is_enough.any() else []
    cells = (values[:_SAMPLE_ROWS, column] for column in columns)
    if not all(_look_like_codes(some[np.isfinite(some)]) for some in cells):
        return []
    return [c for c in columns if not _is_a_quantity(_words(names[c]))]


def padded_codes(values: Floats, text: Callable[[int], arrow.Array]) -> set[int]:
    """Nobody writes a quantity as 00019 or +14155550100, so such columns hold codes."""
    suspects = np.arange(values.shape[1])
    for rows in (values[:16], values):  # a few rows clear most columns
        some = rows[:, suspects]
        suspects = suspects[~(some > np.trunc(some)).any(axis=0)]
    suspects = suspects[(values[:, suspects] > 0).any(axis=0)]
    # A look at each of thousands of columns would be slow, and codes come early.
    cells = ((column, text(column)) for column in suspects[:_MOST_CODE_COLUMNS].tolist())
    padded = (
        (c, some) for c, some in cells if arrow.matches(some, r"^ *(0\d{3,}|\+\d{10,15}) *$").any()
    )
    return {c for c, some in padded if not arrow.matches(some, r"^ *\d{1,3} *$").any()}


def why_not_numeric(kinds: list[int], first_text: str, with_units: list[str]) -> str | None:
    """Going by how many cells are of each Kind, and one example of each unit."""
    _, numbers, malformed, booleans, texts = kinds
    numeric = numbers + malformed
    if numeric >= booleans + texts:
        if len(with_units) > 1 and all(map(_YEAR_AND_WORD.fullmatch, with_units)):  # "2019 Okt"
            return DATES
        return None if numeric else EMPTY
    if not texts and not numeric:
        return TRUE_FALSE
    if DATE_TEXT.match(first_text):
        return DATES
    mixed = f"text, with numbers in {numeric:,} of {numeric + booleans + texts:,} cells"
    return Reason(mixed, TEXT.kind) if numeric else TEXT


def has_slipped(name: str, numbers: int, rows: int) -> bool:
    """A few numbers in a column with no name have slipped there, and would void other rows."""
    return not name and 2 * numbers < rows


def why_private(name: str, levels: Collection[str]) -> str | None:
    """Of text, by the look of its distinct cells or, if it has more than a few, by its name."""
    has_many = len(levels) > _MOST_PLAIN_LEVELS
    if any(map(is_contact, levels)) or (has_many and _has_personal_name(name)):
        return PERSONAL
    return IDENTIFIER if has_many and _is_id_name(name) else None


def is_contact(text: str) -> bool:
    """Whether it holds an e-mail address or a phone number."""
    text = text[:200]
    phone = _PHONE.search(text)
    digits = sum(map(str.isdigit, text))
    is_phone = phone and not _NO_PHONE.fullmatch(text) and (digits >= 9 or phone[0] == text)
    return bool(is_phone or _EMAIL.search(text))


def _has_personal_name(name: str) -> bool:
    bare = re.sub(r"(?<=\S)\s*[(\[].*", "", unicodedata.normalize("NFKC", name))  # "Phone (work)"
    return bool(_PERSONAL_NAME.fullmatch(_words(bare)))


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", " ", spaced).strip().casefold()


def _mentions(words: str, choices: str) -> bool:
    return re.search(rf"\b({choices})s?\b", words) is not None


def _names_an_id(words: str) -> bool:
    return bool(_ID_NAME.fullmatch(words)) and not _FIGURE_NAME.fullmatch(words)


def _is_a_quantity(words: str) -> bool:
    return _mentions(words, f"{_AXES}|{_AMOUNTS}") or bool(_FIGURE_NAME.fullmatch(words))


def _is_an_index(words: str) -> bool:
    """Of heat or prices, say, as against a bare "index"."""
    return words.endswith(" index")


def _are_whole(values: Floats) -> bool:
    return not (values % 1).any()


def _are_flags(values: Floats) -> bool:
    return len(values) > 2 and bool(np.isin(values, (0, 1)).all())


def _are_distinct(values: Floats) -> bool:
    """Or nearly so. Past 2**53, distinct identifiers can round to the same double."""
    ordered = np.sort(values)
    repeats = (ordered[1:] == ordered[:-1]) & (np.abs(ordered[1:]) < 2**53)
    return bool(1 - repeats.sum() / len(values) >= _DISTINCT_SHARE)


def _may_be_tallies(words: str, values: Floats) -> bool:
    """A "patient" may be 0 or 1, and an "order num" may say how many orders there were."""
    are_small = bool(values.max() < 1000) and not _are_distinct(values)
    return _are_flags(values) or (words.endswith(("num", "number")) and are_small)


def _look_like_codes(values: Floats) -> bool:
    """Measurements of few digits are nearly distinct too, but they bunch where codes lie evenly."""
    if len(values) < _LEAST_ROWS or values.min() < 0 or not _are_whole(values):
        return False
    least, lower, middle, upper, most = np.sort(values)[np.arange(5) * (len(values) - 1) // 4]
    is_even = most >= 1000 and upper - lower > _EVEN_MIDDLE * (most - least)
    is_numbering = most - least < len(values)
    return bool(middle >= 10_000 or is_even or is_numbering) and _are_distinct(values)


def _mark_groups(values: Floats, is_named: bool) -> bool:
    """As a panel's key does: it is the same down each subject's rows, and never comes back."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan))
    keys = values[starts]
    if not _LEAST_ROWS <= len(keys) <= len(values) / 2 or keys.min() < 0:
        return False
    # Sorting by a measurement makes runs too, but of short numbers and of uneven length.
    is_balanced = np.ptp(np.diff(starts, append=len(values))) == 0
    is_sorted = abs(np.sign(np.diff(keys)).sum()) == len(keys) - 1
    is_telling = is_named or is_balanced or not is_sorted or np.median(keys) >= 10_000
    return bool(is_telling) and _are_whole(keys) and _are_distinct(keys)


def _are_serials(values: Floats) -> bool:
    """Rising, or all of one length. Round hundreds are an experiment's settings."""
    is_fit = len(values) >= _LEAST_SERIALS and values.min() >= 0 and _are_whole(values)
    if not (is_fit and (values % 100).any()):
        return False
    shortest, longest = (len(f"{value:.0f}") for value in (values.min(), values.max()))
    is_even = shortest == longest >= 4 and _are_distinct(values)
    return is_even or bool((values[1:] > values[:-1]).all())


def _sort_the_rows(values: Floats) -> bool:
    """As a catalogue is by its codes. Those of one length span less than a factor of ten."""
    is_rising = (np.diff(values) > 0).mean() >= _STEPS_OF_ONE if len(values) > 1 else False
    is_even = values.min() >= 1000 and np.ptp(np.log10(values) // 1) == 0
    return bool(is_rising and is_even and _look_like_codes(values))


def _count_rows(values: Floats) -> bool:
    """From 0 or 1, though there may be ties, gaps and fresh starts."""
    if len(values) < _LEAST_ROWS or values[0] not in (0, 1) or values.max() < _LEAST_COUNT:
        return False
    return bool((np.diff(values) == 1).mean() >= _STEPS_OF_ONE)


def _are_dates(words: str, values: Floats) -> bool:
    if _EVENT_NAME.fullmatch(words) and not _DATE_NAME.fullmatch(words):
        # "Owed on" and "valued at" name money, which comes in cents or in round sums.
        in_cents = (values % 1).any() and (values == values.round(2)).all()
        if (in_cents and values.max() < 1e9) or (not (values % 10).any() and values.max() < 1e8):
            return False
    elif not _DATE_NAME.fullmatch(words):
        return False
    readings = [_within(values, *span) for span in (_SERIAL_DAYS, *_CLOCKS)]
    return any(fits.mean() >= _DATED_SHARE for fits in (*readings, *_as_digits(values)))


def _as_digits(values: Floats) -> list[Flags]:
    """Which values fit each way of writing a date as digits alone."""

    def is_day(digits: Floats) -> Flags:
        return _within(digits // 100 % 100, 1, 12) & _within(digits % 100, 1, 31)

    whole = values % 1 == 0
    days = [values // time for time in (1, 1e2, 1e4, 1e6)]  # 20240131, then hours to seconds
    return [
        *(_within(day, 1800_00_00, 2100_00_00) & is_day(day) for day in days),
        whole & _within(values, 1_00_00, 99_12_31) & is_day(values),  # 240131
        whole & _within(values, 1900_00, 2100_00) & _within(values % 100, 1, 53),  # 202401
        whole & _within(values // 1e4, 1_01, 31_12) & _within(values % 1e4, 1900, 2100),  # 31012024
    ]


def _within(values: Floats, least: float, most: float) -> Flags:
    return (values >= least) & (values <= most)
