"""The words that the readers recognise. Those of the calendar are in `data.vocabulary`."""

import re

UNKNOWN = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "–", "—", ".", "?")
FORMULA = "=formula"
"""What stands in a workbook's cell whose formula has no result."""

TOTAL = re.compile(
    r"(?i)(grand |sub-?)?(total[set]?|totaal|totaux|sum)|(ins)?gesamt|summe|razem|ogółem|celkem"
    r"|yhteensä|összesen|toplam|итого|всего|[合总總小][計计]"
)
LIKE_A_TOTAL = re.compile(
    rf"(?i){TOTAL.pattern}(?!\w)|\b(all|alle|both|tous|todos|ensemble|suma|world)\b"
)
MEAN = re.compile(
    r"(?i)\b(mean|average|avg|mittel|durchschnitt|moyenne|m[eé]dia\b|promedio|gemiddeld)"
)

# Headers of columns.
COUNT = re.compile(
    r"(?i)n|counts?|cases|freq(uency)?|abundance|number|value|total"
    r"|anzahl|fälle|nombre|effectif|cas|casos|cantidad|casi|aantal|antal|liczba"
)
LABEL = re.compile(
    r"(?i)(.*[ _.])?(year|month|week|day|date|hour|id|index|code|fips|zip|population|lat|lon)"
    r"|latitude|longitude"
)
ANNOTATION = re.compile(
    r"(?i)(.*[-_. ])?(status|flag|comment|remark|note|bemerkung(en)?|kommentar|commentaire)s?"
    r"|(filled|correction)_*"  # Those that completed.csv adds.
)
NO_HEADER = re.compile(r"(Unnamed: \d+)?")

FOOTNOTE = re.compile(r"(?i)(source|note|generated|exported)s?\b|[#*©†`]|[^\d:]{2,30}(: |\uff1a)")
NOT_DATA = re.compile(r"(?i)(^|/)(\.|~\$|__MACOSX|readme|licen[cs]e|thumbs\.db|desktop\.ini)")
"""Files that lie beside the data in a folder or an archive."""
