"""Constructors that keep expressions in normal form.

Sums and products are flat, sorted and collected, with exact rational coefficients. The only
operations on complex values are +, *, where, conj, re, im and abs2. Every rewrite keeps the
value wherever the original is defined.
"""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache

from netwright.expr.graph import Expr, fold, node
from netwright.expr.primitives import PRIMITIVES

Rational = Fraction | int | float

HALF = Fraction(1, 2)

_MOST_BITS = 4096  # a larger power of a number stays a power


def number(value: Rational) -> Expr:
    return node("add", (), (Fraction(value),))


ZERO, ONE, I, PI = number(0), number(1), node("I"), node("pi")  # noqa: E741


def variable(index: int, real: bool = True) -> Expr:
    return node("var" if real else "cvar", (), (Fraction(index),))


def rational(e: Expr) -> Fraction | None:
    return e.data[0] if e.op == "add" and not e.args else None


def terms(e: Expr) -> tuple[Fraction, list[tuple[Fraction, Expr]]]:
    """Any expression as a constant and (coefficient, term) pairs."""
    if e.op == "add":
        return e.data[0], list(zip(e.data[1:], e.args, strict=True))
    return Fraction(0), [(Fraction(1), e)]


def factors(e: Expr) -> list[tuple[Expr, Fraction]]:
    return list(zip(e.args, e.data, strict=True)) if e.op == "mul" else [(e, Fraction(1))]


def linear(pairs: Iterable[tuple[Rational, Expr]], constant: Rational = 0) -> Expr:
    total = Fraction(constant)
    collected: dict[Expr, Fraction] = {}
    for given, e in pairs:
        weight = Fraction(given)
        offset, inner = terms(e)
        if offset:
            total += weight * offset
        for coefficient, term in inner:
            share = weight if coefficient == 1 else weight * coefficient
            collected[term] = collected[term] + share if term in collected else share
    kept = sorted((term for term, q in collected.items() if q), key=lambda term: term.key)
    if len(kept) == 1 and not total and collected[kept[0]] == 1:
        return kept[0]
    return node("add", tuple(kept), (total, *(collected[term] for term in kept)))


def add(*items: Expr) -> Expr:
    return linear((1, e) for e in items)


def subtract(a: Expr, b: Expr) -> Expr:
    return linear([(1, a), (-1, b)])


def scale(weight: Rational, e: Expr) -> Expr:
    return linear([(weight, e)])


def complex_number(value: complex) -> Expr:
    return linear([(float(value.imag), I)], float(value.real))


def _can_raise(base: Fraction, exponent: Fraction) -> bool:
    bits = max(base.numerator.bit_length(), base.denominator.bit_length()) - 1
    return bits * abs(exponent) <= _MOST_BITS


def product(pairs: Iterable[tuple[Expr, Rational]]) -> Expr:
    """Collect powers. 0 ** -1 is a ZeroDivisionError.

    A fractional power is that of a real base's positive part, so sqrt(x)^2 is relu(x).
    """
    coefficient = Fraction(1)
    collected: dict[Expr, Fraction] = {}
    pending = [(base, Fraction(q)) for base, q in pairs]
    while pending:
        base, q = pending.pop()
        was_root = q.denominator > 1
        q += collected.pop(base, 0)
        whole = q.denominator == 1
        if was_root and whole and not base.nonnegative:
            pending.append((call("relu", base), q))
            continue
        lead = base.data[1 if base.args else 0] if base.op == "add" else Fraction(1)
        if q == 0 or base is ONE:
            continue
        if base is ZERO:
            coefficient *= Fraction(0) ** (1 if q > 0 else -1)
        elif whole and lead != 1 and _can_raise(lead, q):
            coefficient *= lead ** int(q)
            pending.append((scale(1 / lead, base), q))
        elif base is I:
            coefficient *= -1 if q % 4 >= 2 else 1
            collected.update({I: Fraction(1)} if q % 2 else {})
        elif base.op == "mul" and (whole or all(a.nonnegative for a in base.args)):
            for inner, p in factors(base):
                rooted = p.denominator > 1 and (p * q).denominator == 1
                pending.append((call("relu", inner) if rooted else inner, p * q))
        elif base.op == "abs" and q % 2 == 0:
            pending.append((base.args[0], q))
        elif not base.real and q < 0:
            pending += [(conj(base), -q), (abs2(base), q)]
        elif base.op in ("cvar", "conj") and conj(base) in collected:
            other = collected.pop(conj(base))
            shared = min(q, other)
            pending += [(abs2(base), shared), (base, q - shared), (conj(base), other - shared)]
        else:
            collected[base] = q
    kept = sorted(collected, key=lambda base: base.key)
    if not kept:
        return number(coefficient)
    if len(kept) == 1 and collected[kept[0]] == 1:
        return scale(coefficient, kept[0])
    return scale(coefficient, node("mul", tuple(kept), tuple(collected[base] for base in kept)))


def multiply(*items: Expr) -> Expr:
    return product((e, 1) for e in items)


def divide(a: Expr, b: Expr) -> Expr:
    return product([(a, 1), (b, -1)])


def power(base: Expr, exponent: Rational) -> Expr:
    return product([(base, exponent)])


def from_parts(x: Expr, y: Expr) -> Expr:
    return add(x, multiply(I, y))


def _is_real(e: Expr) -> bool:
    return e.real


@lru_cache(maxsize=4096)
def conj(e: Expr) -> Expr:
    def rule(current: Expr, args: list[Expr]) -> Expr:
        if current.real:
            return current
        if current.op == "cvar":
            return node("conj", (current,))
        if current.op == "conj":
            return current.args[0]
        return scale(-1, I) if current is I else rebuild(current, args)

    return fold([e], rule, _is_real)[0]


def _times(a: tuple[Expr, Expr], b: tuple[Expr, Expr]) -> tuple[Expr, Expr]:
    real = subtract(multiply(a[0], b[0]), multiply(a[1], b[1]))
    return real, add(multiply(a[0], b[1]), multiply(a[1], b[0]))


def _has_complex_variable(e: Expr) -> bool:
    def rule(current: Expr, found: list[bool]) -> bool:
        return current.op == "cvar" or any(found)

    return fold([e], rule, _is_real)[0]


@lru_cache(maxsize=4096)
def parts(e: Expr) -> tuple[Expr, Expr]:
    """Real and imaginary parts. A product of complex variables stays whole, under re and im."""

    def rule(current: Expr, args: list[tuple[Expr, Expr]]) -> tuple[Expr, Expr]:
        if current.real:
            return current, ZERO
        if current is I:
            return ZERO, ONE
        if current.op == "cvar":
            return node("re", (current,)), node("im", (current,))
        if current.op == "conj":
            return args[0][0], scale(-1, args[0][1])
        if current.op == "add":
            real, imaginary = (
                zip(current.data[1:], p, strict=True) for p in zip(*args, strict=True)
            )
            return linear(real, current.data[0]), linear(imaginary)
        if current.op == "where":
            return where(args[0][0], args[1][0], args[2][0]), where(
                args[0][0], args[1][1], args[2][1]
            )
        whole = {base: q for base, q in factors(current) if _has_complex_variable(base)}
        result = ONE, ZERO
        if sum(whole.values()) > 1:
            inner = product(whole.items())
            result = node("re", (inner,)), node("im", (inner,))
        else:
            whole = {}
        for (base, q), pair in zip(factors(current), args, strict=True):
            if base.real:
                result = _times(result, (power(base, q), ZERO))
            elif base not in whole:
                for bit in bin(int(q))[:1:-1]:
                    result = _times(result, pair) if bit == "1" else result
                    pair = _times(pair, pair)
        return result

    return fold([e], rule, _is_real)[0]


def abs2(e: Expr) -> Expr:
    """The squared modulus."""
    if e.real:
        return power(e, 2)
    if e.op == "mul":
        return product((power(b, q), 2) if b.real else (abs2(b), q) for b, q in factors(e))
    if e.op == "conj":
        return abs2(e.args[0])
    if e.op == "add" and e.data[1] != 1:
        return scale(e.data[1] ** 2, abs2(scale(1 / e.data[1], e)))
    if _has_complex_variable(e):
        return node("abs2", (e,))
    return add(*(power(part, 2) for part in parts(e)))


def where(condition: Expr, positive: Expr, otherwise: Expr) -> Expr:
    value = rational(condition)
    if value is not None:
        return positive if value > 0 else otherwise
    return positive if positive is otherwise else node("where", (condition, positive, otherwise))


def call(op: str, *args: Expr) -> Expr:
    """A function of real arguments, from the table in `primitives`."""
    x = args[0]
    constant, inner = terms(x)
    if not inner and (value := PRIMITIVES[op].exact(constant)) is not None:
        return number(value)
    if op in ("abs", "relu") and x.nonnegative:
        return x
    if op == "atan2" and x is ZERO and args[1].nonnegative:
        return ZERO
    if op in ("sin", "cos") and inner and inner[0][0] < 0:
        return scale(-1 if op == "sin" else 1, call(op, scale(-1, x)))
    if op in ("sin", "cos") and x.op == "atan2":
        return node(op + "arg", x.args)
    if op == "exp" and not constant and len(inner) == 1 and inner[0][1].op == "log":
        return power(inner[0][1].args[0], inner[0][0])
    return node(op, args)


def rebuild(e: Expr, args: Sequence[Expr]) -> Expr:
    """The operation of `e` on other arguments."""
    if not e.args:
        return e
    if e.op == "add":
        return linear(zip(e.data[1:], args, strict=True), e.data[0])
    if e.op == "mul":
        return product(zip(args, e.data, strict=True))
    if e.op in ("re", "im"):
        return parts(args[0])[e.op == "im"]
    if e.op in ("conj", "abs2"):
        return conj(args[0]) if e.op == "conj" else abs2(args[0])
    return where(*args) if e.op == "where" else call(e.op, *args)


def replace(roots: Sequence[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    def rule(e: Expr, args: list[Expr]) -> Expr:
        return replacements[e] if e in replacements else rebuild(e, args)

    return fold(roots, rule, replacements.__contains__)


def substitute(roots: Sequence[Expr], values: Sequence[Expr]) -> list[Expr]:
    """Put values[k] for variable k."""

    def rule(e: Expr, args: list[Expr]) -> Expr:
        return values[int(e.data[0])] if e.op in ("var", "cvar") else rebuild(e, args)

    return fold(roots, rule)


@lru_cache(maxsize=1024)
def realify(roots: tuple[Expr, ...], real: tuple[bool, ...], pairs: bool) -> tuple[Expr, ...]:
    """The same functions of real coordinates: a complex variable takes two in a row.

    With `pairs`, each root gives its real and imaginary part; otherwise its real part alone.
    """
    values, count = [], 0
    for is_real in real:
        x = variable(count)
        values.append(x if is_real else from_parts(x, variable(count + 1)))
        count += 1 if is_real else 2
    return tuple(p for e in substitute(roots, values) for p in parts(e)[: 1 + pairs])
