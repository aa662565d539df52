"""Which texts of a column cannot be taken at their word, and which have one sensible reading.

Everything here works on a column's distinct texts with their counts, and never on its rows.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import permutations

# Matched against a plain text. The last choices are a spreadsheet's errors, and a text with no letter or digit in it.
_MARKER = re.compile(
    r"n[/. ]?a\.?|n[/.]d\.?|nan|nat|null|nil|none|<na>|\\n|missing|unknown|unk|undefined|unspecified|undisclosed"
    r"|unreported|unavailable|unanswered|blank|empty|tbd|tbc|no (data|answer|response|value|information)"
    r"|not (known|available|applicable|stated|specified|given|provided|reported|recorded|disclosed|answered|collected)"
    r"|unbekannt|keine angabe|k\. ?a\.?|inconnue?|non renseign\u00e9e?|desconocid[oa]|sin datos?|ns/nc"
    r"|#(n/a|value!|ref!|div/0!|name\?|num!|null!|spill!|calc!|error!)|err:\d+|#+|[-?.*_/\u2013\u2014]*"
)
# A phrase such as "I do not wish to answer": a word of refusal, and at the end a verb of telling.
_REFUSAL = re.compile(
    r"(.* )?(not|\w+n'?t|declined?s?|refused?s?)( .*)? (answer|say|state|disclose|specify|respond|identify|know)"
)
# These mark a missing group. As outcomes they are rejections.
_NO_GROUP = ("declined", "refused", "withheld")
_SEXES = {"f": "female", "m": "male"}
_YES = ("yes", "y", "true", "1", "ja", "oui", "si", "s\u00ed", "\u2713", "\u2714", "\u2611", "\u2705")
_NO = ("no", "n", "false", "0", "nein", "non", "\u2717", "\u2718", "\u2610", "\u274c")
_ANSWERS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
# These letters are answers only in a column of nothing but answers. Elsewhere `F` is more likely to be a sex.
_LETTER_ANSWERS = {"t": True, "f": False}
# A name that nearly matches another is suspect if the other is at least this many times as common.
_RARITY = 4
# Longer texts are sentences or ids, whose near matches say nothing.
_LONGEST_NAME = 60
# A shorter word is too like too many others to have an initial or a typing slip.
_SHORTEST_WORD = 3
_LONGEST_CODE = 4
# A number with a decimal point or, before mere zeros, a decimal comma.
_NUMBER = re.compile(r"[-+]?[0-9]{1,12}(\.[0-9]{0,15}|,0{1,2})?(e[-+]?0?[0-9])?")
_DASH_BETWEEN_LETTERS = re.compile(r"(?<=[^\W\d_])[-_](?=[^\W\d_])")
_FINAL_PUNCTUATION = re.compile(r"(?<=\w)[.,;!]$")


@dataclass(frozen=True)
class TextMeanings:
    """What a column's texts stand for. A text in none of these fields stands for itself.

    `same` maps each other spelling to the text that it is read as. `near` maps each doubtful text to the text that it
    nearly matches. `markers` are the texts that stand for a missing value.
    """

    same: dict[str, str]
    near: dict[str, str]
    markers: list[str]


def plain(text: str) -> str:
    """The text without case, invisible characters, compatibility forms or repeated spaces."""
    if not text.isascii():
        text = in_plain_characters(text)
    return " ".join(text.casefold().split())


def in_plain_characters(text: str) -> str:
    """The text without invisible characters or compatibility forms, such as no-break spaces and full-width letters."""
    invisible = {ord(character): None for character in set(text) if _is_invisible(character)}
    return unicodedata.normalize("NFKC", text.translate(invisible))


def _is_invisible(character: str) -> bool:
    """Whether this is a format character, such as a zero-width space, or the selector that makes a sign an emoji."""
    return unicodedata.category(character) == "Cf" or character == "\ufe0f"


def is_marker(text: str) -> bool:
    """Whether the text is a blank, or a usual way to write that a value is missing, such as `NA` or `Unknown`."""
    phrase = folded(text).strip("()[]").replace("\u2019", "'")
    if len(phrase) > _LONGEST_NAME:
        return False
    if _MARKER.fullmatch(phrase) or _REFUSAL.fullmatch(phrase):
        return True
    alternatives = re.split(" ?/ ?| or ", phrase)
    return len(alternatives) > 1 and all(map(is_marker, alternatives))


def folded(text: str) -> str:
    """One spelling for all the texts that differ only in case or form, such as `Yes` and `yes.`, or `1` and `1.0`."""
    text = plain(text).strip("'\"")
    if _NUMBER.fullmatch(text):
        number = Decimal(text.replace(",", ".")).normalize()
        # Adding 0 turns -0 into 0.
        return format(number + 0, "f")
    text = _DASH_BETWEEN_LETTERS.sub(" ", text)
    # In a spreadsheet's error, such as `#REF!`, the last sign is part of the name.
    if text.startswith("#"):
        return text
    return _FINAL_PUNCTUATION.sub("", text)


def answers_among(texts: Collection[str]) -> dict[str, bool]:
    """The texts that are words for yes or no, each with its answer."""
    spellings = {text: folded(text) for text in texts if not is_marker(text)}
    words = _ANSWERS | _LETTER_ANSWERS
    if not all(spelling in words for spelling in spellings.values()):
        words = _ANSWERS
    return {text: words[spelling] for text, spelling in spellings.items() if spelling in words}


def sort_labels(counts: Mapping[str, int], labels: Collection[str], real: Collection[str]) -> TextMeanings:
    """Says what a column's texts stand for, where `labels` are looked for. Those in `real` stand for themselves."""
    markers = [text for text in counts if text not in labels and text not in real and is_marker(text)]
    others = sorted(counts.keys() - {*labels, *real, *markers})
    real_in_column = [text for text in real if text in counts]
    keys = spelling_keys([*labels, *others, *real_in_column])
    # Of two labels with one key, the first counts.
    label_by_key = {keys[label]: label for label in reversed(list(labels))}
    same = {text: label_by_key[keys[text]] for text in others if keys[text] in label_by_key}
    others = [text for text in others if text not in same]

    near = {}
    answers = answers_among([*labels, *others, *same])
    label_by_answer = {answers[label]: label for label in labels if label in answers}
    for text in others:
        if answers.get(text) not in label_by_answer:
            continue
        label = label_by_answer[answers[text]]
        # Beside cells that are no answers, a 0 or a 1 may be a number like any other.
        if folded(text).isdigit() or folded(label).isdigit():
            near[text] = label
        else:
            same[text] = label
    # A lone other text is the column's own word for no, however much it looks like a label.
    if len(others) > 1:
        for label in labels:
            near |= {text: label for text in others if text not in same and _nearly_matches(text, label)}
    return TextMeanings(same, near, markers)


def sort_names(
    counts: Mapping[str, int], real: Collection[str], least: int = 0, named: Collection[str] = ()
) -> TextMeanings:
    """Says what the texts of a column of groups stand for. The texts in `real` stand for themselves.

    Of those, only the `named` ones take in other spellings: any other was kept in order to keep it apart.
    A name that nearly matches a commoner one is doubtful if it is much rarer, or has fewer than `least` people.
    """
    markers = _group_markers(counts, real)
    # Of several spellings, the first in this order is taken for the usual one.
    names = sorted(counts.keys() - set(markers), key=lambda text: (text not in real, -counts[text], text))
    keys = spelling_keys(names)
    for text in names:
        is_kept_apart = text in real and text not in named
        # As names, 1.1 and 1.10 are two codes and not one number.
        if is_kept_apart or re.fullmatch(r"\d+\.\d+", folded(text)):
            keys[text] = ("apart", text)

    usual_spelling: dict[object, str] = {}
    same: dict[str, str] = {}
    sizes: dict[str, int] = {}
    for text in names:
        usual = usual_spelling.setdefault(keys[text], text)
        if usual == text or text in real:
            sizes[text] = counts[text]
        else:
            same[text] = usual
            sizes[usual] += counts[text]

    near = {}
    for text, other in _candidate_pairs(sizes):
        is_rare = _RARITY * sizes[text] <= sizes[other] or sizes[text] < min(least, sizes[other])
        if is_rare and text not in real and folded(text) != folded(other) and _nearly_matches(text, other):
            near[text] = other
    return TextMeanings(same, near, markers)


def _group_markers(texts: Collection[str], real: Collection[str]) -> list[str]:
    """The texts that say that someone's group is not known. In a column of sexes, `U` is one."""
    spellings = {folded(text) for text in texts}
    is_of_sexes = spellings >= _SEXES.keys() or spellings >= set(_SEXES.values())
    no_group = (*_NO_GROUP, "u") if is_of_sexes else _NO_GROUP
    return [text for text in texts if text not in real and (is_marker(text) or folded(text) in no_group)]


def spelling_keys(texts: Collection[str]) -> dict[str, object]:
    """For each text, what it shares with its other spellings. `Y` may spell `yes`, and `F` may spell `Female`."""
    answers = answers_among(texts)
    if all(text in answers or is_marker(text) for text in texts):
        return {text: answers.get(text, text) for text in texts}
    keys = {text: folded(text) for text in texts}
    spelt_out = {initial: word for initial, word in _SEXES.items() if word in keys.values()}
    return {text: spelt_out.get(key, key) for text, key in keys.items()}


def _candidate_pairs(names: Collection[str]) -> Iterator[tuple[str, str]]:
    """The ordered pairs that could nearly match, found through an index and not by trying all pairs."""
    # Two names that are one slip apart become equal if each drops at most one character.
    by_shortened: dict[str, list[str]] = {}
    for name in names:
        text = folded(name)
        if len(text) <= _LONGEST_NAME:
            shortenings = [_without(text, place) for place, character in enumerate(text) if not character.isdigit()]
            for shortened in {text, *shortenings}:
                by_shortened.setdefault(shortened, []).append(name)
    for family in by_shortened.values():
        yield from permutations(family, 2)

    initials = [name for name in names if len(folded(name)) == 1]
    for initial in initials:
        for word in names:
            if word != initial and folded(word).startswith(folded(initial)):
                yield initial, word
                yield word, initial


def _without(text: str, place: int) -> str:
    return text[:place] + text[place + 1 :]


def _nearly_matches(text: str, other: str) -> bool:
    """Whether one text is the other's initial, or they differ by one typing slip."""
    shorter, longer = sorted((folded(text), folded(other)), key=len)
    if len(shorter) == 1:
        starts_like_a_word = len(longer) >= _SHORTEST_WORD and longer[:_SHORTEST_WORD].isalpha()
        longer_as_written = max(text, other, key=len)
        return starts_like_a_word and not _is_code(longer_as_written) and longer.startswith(shorter)
    if shorter.replace(" ", "") == longer.replace(" ", ""):
        return True
    words = _words(text)
    other_words = _words(other)
    if len(words) != len(other_words):
        return False
    pairs = zip(words, other_words, strict=True)
    differing = [(word, other_word) for word, other_word in pairs if plain(word) != plain(other_word)]
    return len(differing) == 1 and _is_slip(*differing[0])


def _words(text: str) -> list[str]:
    """The words, numbers and signs of a text. A capital starts a word, so that `typeA` is no slip for `typeB`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return re.findall(r"[^\W\d_]+|\d+|[^\w\s-]", spaced)


def _is_code(word: str) -> bool:
    """Whether a word is short and in capitals, like OC and OBC. One letter may be all that tells two codes apart."""
    return word.isupper() and len(word) <= _LONGEST_CODE and word not in ("YES", "TRUE", "MALE")


def _is_slip(word: str, other: str) -> bool:
    """Whether a letter was dropped, added, changed or swapped with the next."""
    shorter, longer = sorted((plain(word), plain(other)), key=len)
    if not (shorter + longer).isalpha() or len(longer) < _SHORTEST_WORD:
        return False
    if _is_code(word) and _is_code(other):
        return False
    if len(shorter) < len(longer):
        return any(_without(longer, place) == shorter for place in range(len(longer)))
    places = [place for place in range(len(longer)) if shorter[place] != longer[place]]
    if len(places) == 2:
        first, second = places
        return second == first + 1 and sorted(shorter) == sorted(longer)
    # Few slips change the first letter, and many pairs of real words do: hired and fired.
    return len(places) == 1 and places[0] > 0
