"""Extracts numbers with their signs, magnitudes, units and bounds, as comparable intervals."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from rationale_plugins.formats.words import get_content_stems

# The size of each unit in the base unit of its dimension. A final "s" is optional.
_UNIT_SIZES: dict[str, dict[str, float]] = {
    "length": {
        "mm millimetre millimeter": 1e-3,
        "cm centimetre centimeter": 1e-2,
        "m metre meter": 1,
        "km kilometre kilometer": 1e3,
        "inch inche": 0.0254,
        "ft foot feet": 0.3048,
        "yard": 0.9144,
        "mi mile": 1609.344,
    },
    "mass": {
        "mcg \u00b5g \u03bcg microgram": 1e-6,
        "mg milligram": 1e-3,
        "g gram": 1,
        "kg kilo kilogram": 1e3,
        "tonne": 1e6,
        "oz ounce": 28.3495,
        "lb": 453.592,
    },
    "volume": {"ml millilitre milliliter": 1e-3, "l litre liter": 1},
    "duration": {
        "ms millisecond": 1e-3,
        "sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "day": 86_400,
        "week": 604_800,
        "month": 2_629_800,
        "year": 31_557_600,
        "decade": 315_576_000,
    },
    "data": {"kb kilobyte": 1e3, "mb megabyte": 1e6, "gb gigabyte": 1e9, "tb terabyte": 1e12},
    "percent": {"% percent": 1},
    "temperature": {"\u00b0 \u00b0c degree": 1},
    "fahrenheit": {"\u00b0f": 1},
    "$": {"$ dollar usd": 1},
    "\u20ac": {"\u20ac euro eur": 1},
    "\u00a3": {"\u00a3 gbp": 1},
}
_UNITS = {
    name: (dimension, size)
    for dimension, sizes in _UNIT_SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
}
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_SMALL_NUMBERS = re.findall(
    r"\S+",
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen",
)
_NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL_NUMBERS)} | {
    word: 10 * value for value, word in enumerate(_TENS, 2)
}
_MAGNITUDES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_MONEY_MAGNITUDES = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}
_MONTHS = re.findall(
    r"\S+", "January February March April May June July August September October November December"
)
_NUMBER = re.compile(
    rf"""(?<![\w.]) (?<![^\W\d_]-)
    (?P<sign> (?<![\w%)-]) (?<![\d%]\s) [-\u2212] | minus\s | negative\s )?
    (?: (?P<currency> (?:US)?[$\u20ac\u00a3] ) \s? (?P<inner_sign> [-\u2212] )? )?
    (?: (?P<digits> \d{{1,3}}(?:,\d{{3}}){{1,6}}(?!\d) | \d{{1,18}} )
        (?: \.(?P<decimals> \d{{1,18}} ) )?
      | (?P<word> (?a: (?:{"|".join(_TENS)})[-\s](?:{"|".join(_SMALL_NUMBERS[1:10])})
                     | {"|".join(_NUMBER_WORDS)} ) ) \b )
    (?: [-\s](?P<magnitude>{"|".join(_MAGNITUDES)})\b )?
    (?= \)? [-\s]? (?P<unit> % | per\ cent | \u00b0\s?[CF]? | [^\W\d_]+ ) )?""",
    re.VERBOSE | re.IGNORECASE,
)
_BOUND = re.compile(
    r"""\b(?:
        (?P<lower> (?:more|greater|higher|longer|older)\ than | over | above | exceed(?:s|ed|ing)?
                 | at\ least | (?:no|not)\ (?:less|fewer)\ than )
      | (?P<upper> (?:less|fewer|lower|shorter|younger)\ than | under | below | at\ most | up\ to
                 | within | (?:no|not)\ more\ than )
      | (?P<approximate> about | around | approximately | roughly | nearly | almost | some )
      | (?P<between> between )
    )\s+$""",
    re.VERBOSE | re.IGNORECASE,
)
_TIME_BOUND = re.compile(r"\b(?:(?P<lower>after)|(?P<upper>before|prior to))\s+(?:\w+\s+)?$", re.I)
APPROXIMATION_TOLERANCE = 0.1


class Quantity(NamedTuple):
    """The interval that a number denotes, in the base unit of its `dimension`."""

    # A physical dimension, a currency, "year", a month, a counted noun, or "" if it is unknown.
    dimension: str
    low: float
    high: float
    # The number as written, without its sign, magnitude and unit.
    literal: float
    # Whether the text states a bound or a range, as opposed to one value.
    is_range: bool = False

    def overlaps(self, other: Quantity) -> bool:
        """Return whether this interval and `other` have a value in common."""
        return self.low < other.high and other.low < self.high

    def contains(self, other: Quantity) -> bool:
        """Return whether the range `other`, or else its midpoint, is within this interval."""
        if other.is_range:
            return self.low <= other.low and other.high <= self.high
        return self.low <= (other.low + other.high) / 2 <= self.high


@lru_cache(1 << 12)
def extract_quantities(text: str) -> tuple[Quantity, ...]:
    """Return the quantities of `text`, in order. "between 10 and 20 kg" is one quantity."""
    quantities: list[Quantity] = []
    range_start = None
    for match in _NUMBER.finditer(text):
        if match[0].lower() == "one" and (match["unit"] or "").lower() not in _UNITS:
            continue  # Usually a pronoun.
        before = text[max(match.start() - 24, 0) : match.start()]
        quantity, scale = _parse_quantity(match, before)
        bound = (_TIME_BOUND if quantity.dimension == "year" else _BOUND).search(before)
        bound_type = bound.lastgroup if bound else None
        if range_start is not None and before.endswith(" and "):
            first = quantities.pop()
            low = first.low if first.dimension == quantity.dimension else first.low * scale
            quantity = quantity._replace(low=low, is_range=True)
        elif bound_type == "approximate":
            margin = abs(quantity.high) * APPROXIMATION_TOLERANCE
            quantity = quantity._replace(low=quantity.low - margin, high=quantity.high + margin)
        elif bound and bound_type != "between":
            is_inclusive = bound[0].lower().startswith(("at ", "no", "up ", "within"))
            value = (quantity.low + quantity.high) / 2
            margin = (abs(value) or 1) * (-1e-9 if is_inclusive else 1e-9)
            low, high = (value + margin, math.inf)
            if bound_type == "upper":
                low, high = (-math.inf, value - margin)
            quantity = quantity._replace(low=low, high=high, is_range=True)
        range_start = match if before.lower().endswith("between ") else None
        quantities.append(quantity)
    return tuple(quantities)


def _parse_quantity(match: re.Match[str], before: str) -> tuple[Quantity, float]:
    """Return the quantity of `match`, which follows `before`, and its scale in base units."""
    decimals, unit = match["decimals"] or "", (match["unit"] or "").lower().replace(" ", "")
    if match["digits"]:
        literal = float(f"{match['digits'].replace(',', '')}.{decimals}")
    else:
        literal = sum(_NUMBER_WORDS[word] for word in re.findall(r"\w+", match["word"].lower()))
    scale = _MAGNITUDES.get((match["magnitude"] or "").lower(), 1)
    neighbors = (match["unit"], *before.split()[-1:])
    if match["currency"]:
        dimension, scale = match["currency"][-1], scale * _MONEY_MAGNITUDES.get(unit, 1)
    elif known_unit := _UNITS.get(unit) or _UNITS.get(unit.removesuffix("s")):
        dimension, scale = known_unit[0], scale * known_unit[1]
    elif re.fullmatch(r"1[0-9]{3}|20[0-9]{2}", match[0]):
        if unit == "s":  # A decade or a century.
            length = 10 if literal % 100 else 100
            return Quantity("year", literal - 0.5, literal + length - 0.5, literal, True), 1
        dimension = "year"
    elif literal <= 31 and (month := next((word for word in neighbors if word in _MONTHS), None)):
        dimension = month
    else:
        dimension = (
            "" if unit in ("st", "nd", "rd", "th") else min(get_content_stems(unit), default="")
        )
    value = -literal if match["sign"] or match["inner_sign"] else literal
    rounding = 0.4999 * 10 ** -len(decimals)
    return Quantity(
        dimension, (value - rounding) * scale, (value + rounding) * scale, literal
    ), scale
