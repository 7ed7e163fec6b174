"""Name a site after the section, tool or file that it stands for."""

import itertools
import re
import unicodedata
from collections.abc import Container

from halo_plugin.language import vocabulary as v

_LONGEST = 40


def site_name(wanted: str, taken: Container[str]) -> str:
    """Return a valid name that is not taken. Words in other scripts than Latin give "section"."""
    latin = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^a-z0-9]+", "_", latin.lower())[:_LONGEST].strip("_") or "section"
    if not stem[0].isalpha() or stem in (*v.STEPS, v.ORIGINAL, v.CONTROL) or v.channel_named(stem):
        stem = f"the_{stem}"
    numbered = (f"{stem}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem], numbered) if name not in taken)
