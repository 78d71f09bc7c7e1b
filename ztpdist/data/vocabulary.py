"""The words that ztpdist recognises in users' files."""

from functools import lru_cache

# English, German, French, Spanish, Italian, Portuguese and Dutch.
MONTHS = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz maerz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


@lru_cache(1024)
def place(word: str, names: tuple[str, ...]) -> int:
    """Which month or weekday a name or its abbreviation is, from 1. It is 0 for any other word."""
    start = f" {word.casefold().rstrip('.')}"
    places = [n for n, spellings in enumerate(names, 1) if start in f" {spellings}"]
    return places[0] if len(places) == 1 and len(start) > 3 else 0
