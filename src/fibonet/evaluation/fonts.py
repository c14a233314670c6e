"""Installed fonts for the characters that matplotlib's own lacks, as in Chinese or Hindi class names."""

import logging
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

log = logging.getLogger(__name__)

# By the first word of a character's Unicode name.
_CJK = ("CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "FULLWIDTH", "HALFWIDTH", "IDEOGRAPHIC")
# It has every character, each as a box.
_PLACEHOLDER = "lastresort"


def add_fallback_fonts(figure: Figure) -> None:
    """Warns of characters that no installed font has."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    characters = frozenset("".join(text.get_text() for text in texts))
    missing = _lacking(font_manager.findfont(font_manager.FontProperties()), characters)
    if not missing:
        return
    families = []
    for family, file in _installed_fonts():
        if (rest := _lacking(file, missing)) != missing:
            families.append(family)
            if not (missing := rest):
                break
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    for font in sorted(set(map(_font_for, missing))):
        _warn_once(font)


def _installed_fonts() -> Iterator[tuple[str, str]]:
    """Upright ones, sans-serif first."""
    manager = font_manager.fontManager
    # matplotlib lists the fonts only once, and would never find one that is installed upon the warning.
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):
            manager.addfont(file)
    families = {font.name for font in manager.ttflist if font.style == "normal"}
    for family in sorted(families, key=lambda name: ("Sans" not in name, name)):
        if _PLACEHOLDER not in family.replace(" ", "").casefold():
            regular = min(
                (font for font in manager.ttflist if font.name == family),
                key=lambda font: (font.style != "normal", font.weight not in (400, "normal")),
            )
            yield family, regular.fname


def _lacking(file: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        known = font_manager.get_font(file).get_charmap()
    except OSError, RuntimeError:
        return characters
    return frozenset(one for one in characters if one.isprintable() and ord(one) not in known)


def _font_for(character: str) -> str:
    script = unicodedata.name(character, "?").split()[0]
    if script in _CJK:
        return "Noto Sans CJK (fonts-noto-cjk on Debian and Ubuntu)"
    name = script.title() if unicodedata.category(character)[0] in "LM" else "Symbols"
    return f"Noto Sans {name} (fonts-noto-core on Debian and Ubuntu)"


@cache
def _warn_once(font: str) -> None:
    log.warning(
        "Figures show boxes for characters that no installed font has. Install a font such as %s.", font
    )
