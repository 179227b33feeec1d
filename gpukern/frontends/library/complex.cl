// For Python kernels: complex numbers, each a pair of its real and its imaginary part.

// Smith's algorithm: the square of the divisor's size could overflow.
ONLY(floats)
PAIR __complex_divide(T a, T b, T c, T d) {
    if (c == 0 && d == 0) return (PAIR)(a / fabs(c), b / fabs(d));
    int is_wide = fabs(c) >= fabs(d);
    T longer = is_wide ? c : d, shorter = is_wide ? d : c;
    T ratio = shorter / longer;
    T size = longer + shorter * ratio;
    PAIR top = is_wide ? (PAIR)(a + b * ratio, b - a * ratio)
                       : (PAIR)(a * ratio + b, b * ratio - a);
    return top / size;
}

ONLY(floats)
PAIR __complex_exp(T x, T y) {
    T size = exp(x);
    return (PAIR)(size * cos(y), y == 0 ? y : size * sin(y));
}

// Near the unit circle, the logarithm of a rounded size would lose its digits.
ONLY(floats)
PAIR __complex_log(T x, T y) {
    T size = hypot(x, y), longer = fmax(fabs(x), fabs(y)), shorter = fmin(fabs(x), fabs(y));
    T excess = (longer - 1) * (longer + 1) + shorter * shorter;
    return (PAIR)(size > 0.7f && size < 1.7f ? log1p(excess) / 2 : log(size), atan2(y, x));
}

ONLY(floats)
PAIR __complex_sqrt(T x, T y) {
    if (isinf(y)) return (PAIR)(fabs(y), y);
    if (x == 0 && y == 0) return (PAIR)(0, y);
    T larger = sqrt(fabs(x) / 2 + hypot(x / 2, y / 2));
    T smaller = fabs(y) / (2 * larger);
    return x >= 0 ? (PAIR)(larger, copysign(smaller, y)) : (PAIR)(smaller, copysign(larger, y));
}

ONLY(floats)
PAIR __complex_power(T a, T b, T c, T d) {
    if (c == 0 && d == 0) return (PAIR)(1, 0);
    if (a == 0 && b == 0) return c > 0 ? (PAIR)(0, 0) : (PAIR)(NAN, NAN);
    PAIR logarithm = __complex_log(a, b);
    return __complex_exp(c * logarithm.x - d * logarithm.y, c * logarithm.y + d * logarithm.x);
}
