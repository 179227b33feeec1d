"""Numbers as C's `printf` shows them.

Python's `%` differs from C's in too many corners to be given more than the digits.
"""

from __future__ import annotations

import math
import re


def as_c_prints(style: re.Match[str], value: int | float) -> str:
    """`style` is a match of `C_CONVERSION`."""
    flags, letter = style["flags"], style["letter"]
    precision = None if style["precision"] is None else int(style["precision"] or 0)
    if letter == "c":
        prefix, digits, may_zero_fill = "", chr(int(value) % 256), False
    elif isinstance(value, float):
        prefix = "0x" * (letter in "aA" and math.isfinite(value))
        digits = _float_digits(abs(value), letter.lower(), precision, "#" in flags)
        may_zero_fill = math.isfinite(value)
    else:
        prefix = "0x" * (letter == "p" or (letter in "xX" and "#" in flags and value != 0))
        digits = _integer_digits(abs(value), letter, precision, "#" in flags)
        may_zero_fill = precision is None
    if letter not in "ouxXpc":
        positive = "+" if "+" in flags else " " * (" " in flags)
        prefix = ("-" if math.copysign(1, value) < 0 else positive) + prefix
    width = int(style["width"] or 0)
    if "0" in flags and "-" not in flags and may_zero_fill:
        digits = digits.rjust(width - len(prefix), "0")
    text = (prefix + digits).upper() if letter.isupper() else prefix + digits
    return text.ljust(width) if "-" in flags else text.rjust(width)


def _integer_digits(value: int, letter: str, precision: int | None, is_alternate: bool) -> str:
    base = {"o": "o", "x": "x", "X": "x", "p": "x"}.get(letter, "d")
    digits = format(value, base) if value else ""
    digits = digits.rjust(1 if precision is None else precision, "0")
    needs_zero = is_alternate and letter == "o" and not digits.startswith("0")
    return f"0{digits}" if needs_zero else digits


def _float_digits(value: float, letter: str, precision: int | None, is_alternate: bool) -> str:
    if letter != "a":
        places = 6 if precision is None else precision
        return format(value, f"{'#' * is_alternate}.{places}{letter}")
    if not math.isfinite(value):
        return str(value)
    significand, exponent = value.hex().removeprefix("0x").split("p")
    whole, fraction = significand.split(".")
    if precision is not None and precision < len(fraction):
        scaled = round(int(whole + fraction, 16) / 16 ** (len(fraction) - precision))
        digits = format(scaled, f"0{precision + 1}x")
        whole, fraction = digits[0], digits[1:]
    fraction = fraction.rstrip("0").ljust(precision or 0, "0")
    return f"{whole}{'.' * bool(fraction or is_alternate)}{fraction}p{exponent}"
