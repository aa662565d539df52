"""Which texts of a column cannot be taken at their word."""

import re
import unicodedata

# Matched against a plain text. The last choices are a spreadsheet's errors, and a text with no letter or digit in it.
_MARKER = re.compile(
    r"n[/. ]?a\.?|n[/.]d\.?|nan|nat|null|nil|none|<na>|\\n|missing|unknown|unk|undefined|unspecified|undisclosed"
    r"|unreported|unavailable|blank|empty|tbd|tbc|no (data|answer|response|value|information)|don'?t know"
    r"|not (known|available|applicable|stated|specified|given|provided|reported|recorded|disclosed|answered)"
    r"|(prefers? not|declined?s?|refused?s?|did not|does not wish) to \w+( \w+)?"
    r"|#(n/a|value!|ref!|div/0!|name\?|num!|null!|spill!|calc!|error!)|err:\d+|#+|[-?.*_/\u2013\u2014]*"
)


def plain(text: str) -> str:
    """The text without case, invisible characters, compatibility forms or repeated spaces."""
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible).casefold().split())


def is_marker(text: str) -> bool:
    """Whether the text is a blank, or a usual way to write that a value is missing, such as `NA` or `Unknown`."""
    return _MARKER.fullmatch(plain(text).strip("()[]").replace("\u2019", "'")) is not None
