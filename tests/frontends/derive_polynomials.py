"""Prints the library's `polynomials.cl`. It needs mpmath, and no test runs it.

Each polynomial interpolates its function at Chebyshev nodes, which comes within a bit or two of the
best possible. The degree is the lowest that meets the error asked for.
"""

import textwrap

import mpmath as mp

mp.mp.dps = 60
TYPES = {"float": 24, "double": 53}
SIGNIFICANT = {"float": 9, "double": 17}


def odd(function):
    """P, such that function(x) = x + x z P(z) with z = x^2."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(t):
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def stirling(r):
    x = 1 / r
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


QUARTER_TURN, LOG_RANGE = (0, 0.63), (0, 0.0295)

# Name, meaning, function, interval, and the error allowed, in units of the last place of 1.
POLYNOMIALS = [
    ("expm1", "e^x = 1 + x + x^2 P(x)", lambda x: (mp.expm1(x) - x) / x**2, (-0.35, 0.36), 0.5),
    (
        "atanh",
        "atanh(s) = s + s^3 / 3 + s^5 P(s^2)",
        lambda z: (odd(mp.atanh)(z) - mp.mpf(1) / 3) / z,
        LOG_RANGE,
        6,
    ),
    ("sin", "sin(x) = x + x^3 P(x^2)", odd(mp.sin), QUARTER_TURN, 0.4),
    ("cos", "cos(x) = 1 + x^2 P(x^2)", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, QUARTER_TURN, 0.3),
    ("tan", "tan(x) = x + x^3 P(x^2)", odd(mp.tan), QUARTER_TURN, 0.4),
    ("asin", "asin(x) = x + x^3 P(x^2)", odd(mp.asin), (0, 0.25), 1),
    ("atan", "atan(x) = x + x^3 P(x^2)", odd(mp.atan), (0, 1), 0.5),
    ("erf", "erf(x) = x P(x^2)", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z), (0, 1), 1),
    (
        "erfc",
        "erfc(x) = e^(-x^2) P((x - 3) / (x + 3)) / (1 + 2 x)",
        scaled_erfc,
        (-1, 0.81),
        1,
    ),
    (
        "gamma",
        "1 / gamma(1 + x) = 1 + x P(x)",
        lambda x: (mp.rgamma(1 + x) - 1) / x,
        (-0.5, 0.51),
        1,
    ),
    (
        "stirling",
        "log(gamma(x)) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
        lambda z: stirling(mp.sqrt(z)),
        (0, 1 / 64),
        2,
    ),
]


def fit(function, interval, tolerance):
    for count in range(2, 40):
        coefficients, error = mp.chebyfit(function, interval, count, error=True)
        if error < tolerance:
            return coefficients[::-1]
    raise ValueError("no polynomial is close enough")


def away_from_zero(function):
    """The quotients above are 0 / 0 at zero."""
    return lambda x: function(x if abs(x) > 1e-20 else mp.mpf(1e-20))


def wrapped(words):
    return textwrap.fill(", ".join(words), 98, initial_indent=" " * 8, subsequent_indent=" " * 8)


def main():
    print("// Printed by tests/frontends/derive_polynomials.py. Change that, not this.")
    for name, meaning, function, (low, high), ulps in POLYNOMIALS:
        print(f"\n// {meaning}\n// P takes {low:g} to {high:g}.")
        for type, digits in TYPES.items():
            coefficients = fit(away_from_zero(function), (low, high), ulps * 2.0**-digits)
            suffix = "f" if type == "float" else ""
            words = [mp.nstr(each, SIGNIFICANT[type]) + suffix for each in coefficients]
            print(f"EACH({type})\nT __{name}_polynomial(T x) {{\n    return __polynomial(x,")
            print(f"{wrapped(words)});\n}}")
    mp.mp.dps = 400
    bits = int(mp.floor(2 / mp.pi * 2 ** (32 * 38)))
    words = [f"0x{bits >> 32 * index & 0xFFFFFFFF:08x}" for index in range(38, -1, -1)]
    print("\n// The bits of 2 / pi, after one word of zeros.\n__constant uint TWO_OVER_PI[39] = {")
    print(f"{wrapped(words)}\n}};")


if __name__ == "__main__":
    main()
