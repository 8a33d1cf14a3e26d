"""What one cell of a table says."""

import re
import unicodedata

_MISSING = re.compile(r"n/?a|null|none|missing|err(or)?|ov(f|ld|er\w*)|ol|-+|\?+|\*+|#.*|", re.I)
_LEADS_WITH_DIGIT = re.compile(r"[-+\N{MINUS SIGN}(<>~$\N{EURO SIGN}\N{POUND SIGN}\s]*[.,]?\d")
_PREFIX = "[fpnu\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}mcdhkMGT]?"
_BASE = "s|sec|min|h|m|g|A|K|mol|Hz|N|Pa|bar|J|W|V|Vpp|Vrms|F|H|T|S|[Oo]hms?|\N{OHM SIGN}|L|eV|rad"
_OTHER = (
    "dB\\w*|deg\\w*|\N{DEGREE SIGN}\\w?|C|%|ppm|rpm|psi|[Vv]olts?|[Aa]mp\\w*|[Ss]econds?|counts?"
)
_ONE_UNIT = rf"(?:{_PREFIX}(?:{_BASE})|{_OTHER})(?:\^?-?\d)?"
_UNIT = re.compile(rf"\[.*\]|\(.*\)|(?:1|{_ONE_UNIT})(?:[/*. ]{_ONE_UNIT})*")
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
# One mark, three digits before the end, may mark thousands or decimals.
AMBIGUOUS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ",."}


def tidy(cell: str) -> str:
    return cell.strip().strip('"')


def _ungrouped(text: str) -> str:
    """Without marks of thousands, where they cannot be anything else."""
    for group, decimal in ((",", "."), (".", ","), ("[ ']", ".,")):
        whole = _GROUPED.format(group if len(group) > 1 else f"[{group}]")
        if re.fullmatch(rf"{whole}(?:[{decimal}]\d*)?", text) and not any(
            pattern.fullmatch(text) for pattern in AMBIGUOUS.values()
        ):
            return re.sub(group if len(group) > 1 else f"[{group}]", "", text)
    return text


def read_number(cell: str) -> complex | None:
    text = unicodedata.normalize("NFKC", tidy(cell)).replace("\N{MINUS SIGN}", "-")
    text = _ungrouped(re.sub(r"\s*([-+])\s*", r"\1", text)).replace(",", ".")
    text = re.sub(r"(?<=[\d.])[iIJ](?=\)?$)", "j", text)
    if text.startswith("(") and not text.endswith("j)"):  # to an accountant, (5) is negative
        return None
    try:
        return complex(text) if re.search(r"\d|nan|inf", text, re.I) and "_" not in text else None
    except ValueError:
        return None


def decimal_mark(cell: str) -> str:
    """The mark that this number surely uses for decimals, if any."""
    text = _ungrouped(tidy(cell))
    marks = [mark for mark in ",." if mark in text and not AMBIGUOUS[mark].fullmatch(text)]
    return marks[0] if marks and read_number(text) is not None else ""


def is_missing(cell: str) -> bool:
    """Empty, or a word that instruments and spreadsheets write for a lost reading."""
    return bool(_MISSING.fullmatch(tidy(cell)))


def may_be_reading(cell: str) -> bool:
    return (
        is_missing(cell)
        or read_number(cell) is not None
        or bool(_LEADS_WITH_DIGIT.match(tidy(cell)))
    )


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(tidy(cell)))
