"""Recognising a model's levels in a file that has respelled them."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from gputree.cli.files.columns import tidy
from gputree.cli.files.options import Note

_DECIMAL = re.compile(r"-?[0-9]+(?:\.[0-9]+|,[0-9]{1,2})?")


def _gist(label: str) -> object:
    """What survives a spreadsheet, which saves 007 as 7, 2.0 as 2 and true as TRUE."""
    word = tidy(label)
    if _DECIMAL.fullmatch(word):
        return Decimal(word.replace(",", "."))
    return word.lower() if word.lower() in ("true", "false") else word


def match_levels(words: Collection[str], levels: Collection[Any], name: str, note: Note) -> dict[str, str]:
    """The level of each word that is one, or else shares its gist with one level alone.

    A file that also has a level's own spelling has not respelled it, so there 1234 is not 01234.
    """
    texts = {level for level in levels if isinstance(level, str)}
    if not texts:
        return {}
    exact = {word: word for word in words if word in texts}
    alike: dict[object, str | None] = {}
    for level in texts:
        gist = _gist(level)
        alike[gist] = None if gist in alike or level in exact else level
    respelled = {word: found for word in words if word not in exact and (found := alike.get(_gist(word)))}
    if respelled:
        word, level = next(iter(respelled.items()))
        more = f", and {len(respelled) - 1:,} more alike" * (len(respelled) > 1)
        note(f"column {name!r}: took {word!r} for the level {level!r}{more}")
    return exact | respelled
