"""The words of the calendar. Months and weekdays are Unicode's (CLDR), through Babel."""

from collections.abc import Iterable
from functools import cache

MONTHS, WEEKDAYS = "months", "days"

# From coarse to fine: the English names, and then German, French, Spanish, Italian, Portuguese and
# Dutch ones. Only the first may end a longer name, as in `sample_date`.
UNITS = {
    "year": "year years yr jahr année annee año ano anno jaar",
    "quarter": "quarter quartal trimestre kwartaal",
    "month": "month months monat mois mes mese mês maand",
    "week": "week weeks epiweek woche semaine semana settimana",
    "date": "date dates datum fecha datetime timestamp period",
    "day": "day days doy weekday tag jour día dia giorno dag",
    "hour": "hour hours stunde heure hora ora uur",
    "minute": "minute minutes minuto minuut",
    "slot": "slot time timeslot zeit tijd",
}
ALSO_ENGLISH = {"tag"}
"""Names of a unit that mean something else in English."""
NOT_WHEN = {"birth", "born", "age", "cohort", "travel", "lag", "model", "id", "code", "tag", "room"}
"""Words in the name of a mode that does not say when something was counted."""

_LANGUAGES = (
    "en de de_AT fr es it pt nl fi sv da nb is et lv lt pl cs sk sl hr hu ro bg ru uk el tr ca id"
)


def readings(words: Iterable[str], kind: str) -> set[tuple[int, ...]]:
    """Which month or weekday each word is, from 1: in English, or else in each other language."""
    plain, found = [word.lower().rstrip(".") for word in words], set()
    for language in _LANGUAGES.split() if all(w.replace("-", "").isalpha() for w in plain) else ():
        names = _names(language, kind)
        if all(word in names for word in plain):
            found.add(tuple(names[word] for word in plain))
            if language == "en":
                break
    return found


def places(words: Iterable[str], kind: str) -> list[int] | None:
    """Their one reading. None too if languages disagree, as Polish and Croatian do on listopad."""
    found = readings(words, kind)
    return list(found.pop()) if len(found) == 1 else None


def place(word: str, kind: str) -> int:
    """`places` for one word. It is 0 for any other word."""
    return (places([word], kind) or [0])[0]


@cache
def _names(language: str, kind: str) -> dict[str, int]:
    """Each name, with and without accents, and each start of three letters that only it has."""
    from unicodedata import normalize

    from babel import Locale

    forms, found = getattr(Locale.parse(language), kind), dict[str, set[int]]()
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            for number, name in forms[context][width].items():
                name = name.lower().rstrip(".")
                bare = "".join(normalize("NFD", letter)[0] for letter in name)
                for end in range(min(3, len(name)), len(name) + 1):
                    for start in (name[:end], bare[:end]):
                        found.setdefault(start, set()).add(number + (kind == WEEKDAYS))
    if language == "de" and kind == MONTHS:  # As Windows and old keyboards write March.
        found |= {"mrz": {3}, "maerz": {3}}
    return {start: min(numbers) for start, numbers in found.items() if len(numbers) == 1}
