"""Text to graph. A formula is parsed, never executed."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, reduce
from typing import NoReturn

from netwright.errors import InputError, misspelling_of, printable
from netwright.expr import algebra as al
from netwright.expr.graph import Expr
from netwright.expr.library import FUNCTIONS, complex_log, exp
from netwright.expr.targets import exp_by_angles, polar, without_overflow

MAX_LENGTH = 100_000
MAX_NESTING = 100
MAX_EXPONENT = 10_000

NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"\s*(?:(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?[jJ]?)"
    rf"|(?P<name>{NAME})|(?P<symbol>\*\*|[<>=!]=|\S)|(?P<end>\Z))"
)
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_CONSTANTS = {"pi": al.PI, "e": al.call("exp", al.ONE), "I": al.I}
_ARITIES = {
    1: "one argument",
    2: "two arguments",
    3: "three arguments",
    None: "two or more arguments",
}
_HINTS = {
    ".": "a formula has no attributes; write functions bare, as in sin(x)",
    "[": "a formula has no subscripts; give each variable its own name",
    "=": "give the right-hand side alone",
    **dict.fromkeys(_COMPARISONS, "a comparison belongs inside where(condition, a, b)"),
}


@dataclass(frozen=True)
class Guard:
    """The formula is undefined where `value` is negative."""

    value: Expr
    text: str


@dataclass(frozen=True)
class Formula:
    text: str
    expr: Expr
    guards: tuple[Guard, ...]


@dataclass(frozen=True)
class _Value:
    expr: Expr
    complex: bool  # as written: it decides whether sqrt(-1) is I or undefined


Choice = Callable[[Expr, Expr], Expr]


def _compare(symbol: str, difference: Expr) -> Choice:
    test = al.scale(-1, difference) if symbol in ("<", ">=") else difference
    test = al.call("abs", test) if symbol in ("==", "!=") else test
    if symbol in ("<", ">", "!="):
        return lambda yes, no: al.where(test, yes, no)
    return lambda yes, no: al.where(test, no, yes)


class _Parser:
    def __init__(self, text: str, names: Mapping[str, Expr], is_target: bool) -> None:
        self.text, self.names, self.is_target = text, names, is_target
        self.exp = exp_by_angles if is_target else exp
        self.guards: list[Guard] = []
        self.depth = self.start = self.end = self.last_end = 0
        self.kind = self.token = ""
        self.advance()

    def advance(self) -> str:
        previous, self.last_end = self.token, self.end
        match = _TOKEN.match(self.text, self.end)
        assert match and match.lastgroup  # the pattern matches everywhere
        self.kind, self.token = match.lastgroup, match[match.lastgroup]
        self.start, self.end = match.span(self.kind)
        return previous

    def fail(self, message: str, position: int | None = None) -> NoReturn:
        position = self.start if position is None else position
        left = max(0, position - 60)
        line = printable(self.text[left : position + 36])
        raise InputError(f"{printable(message)}\n  {line}\n  {' ' * (position - left)}^")

    def expect(self, symbol: str) -> None:
        if self.token == symbol:
            self.advance()
        elif self.kind == "end":
            self.fail(f"The formula ends too soon: add '{symbol}'.")
        elif self.kind != "symbol" or self.token == "(":
            hint = " (the imaginary unit is I, or 1j)" if self.token == "i" else ""
            self.fail(f"An operator is missing: write '*' before '{self.token}' to multiply{hint}.")
        else:
            hint = _HINTS.get(self.token, "the operators are + - * / ** ^, with matching brackets")
            self.fail(f"Unexpected '{self.token}': {hint}.")

    def sum(self) -> _Value:
        items = [(1, self.term())]
        while self.token in ("+", "-"):
            items.append((1 if self.advance() == "+" else -1, self.term()))
        return _Value(al.linear((s, v.expr) for s, v in items), any(v.complex for _, v in items))

    def term(self) -> _Value:
        items = [(self.factor(), 1)]
        while self.token in ("*", "/"):
            sign = 1 if self.advance() == "*" else -1
            items.append((self.factor(), sign))
            if sign < 0 and items[-1][0].expr is al.ZERO:
                raise ZeroDivisionError
        product = al.product((v.expr, s) for v, s in items)
        return _Value(
            polar(product) if self.is_target else product, any(v.complex for v, _ in items)
        )

    def factor(self) -> _Value:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"The formula nests deeper than the limit of {MAX_NESTING}: flatten it.")
        start = self.start
        if self.token in ("+", "-"):
            sign = 1 if self.advance() == "+" else -1
            value = self.factor()
            value = _Value(al.scale(sign, value.expr), value.complex)
        else:
            value = self.atom()
            if self.token in ("**", "^"):
                self.advance()
                value = self.power(value, self.factor(), start)
        self.depth -= 1
        return value

    def power(self, base: _Value, exponent: _Value, start: int) -> _Value:
        is_complex = base.complex or exponent.complex
        q = al.rational(exponent.expr)
        if q is not None and abs(q) > MAX_EXPONENT:
            self.fail(f"An exponent is past the limit of {MAX_EXPONENT}: use exp and log.", start)
        if q is not None and q.denominator == 1:
            return _Value(al.power(base.expr, q), is_complex)
        if base.expr is _CONSTANTS["e"]:
            return _Value(self.exp(exponent.expr), is_complex)
        if not is_complex:
            self.guard(base.expr, start)
        logarithm = complex_log(base.expr) if is_complex else al.call("log", base.expr)
        return _Value(exp(al.multiply(exponent.expr, logarithm)), is_complex)

    def guard(self, value: Expr, start: int) -> None:
        if not value.nonnegative:
            self.guards.append(Guard(value, self.text[start : self.last_end]))

    def atom(self) -> _Value:
        start, kind, token = self.start, self.kind, self.token
        if kind == "number":
            return self.literal()
        if kind == "name":
            self.advance()
            return self.named(token, start)
        if token != "(":
            found = "The formula ends too soon" if kind == "end" else f"Unexpected '{token}'"
            self.fail(f"{found}: a number, a name or '(' should come here.")
        self.advance()
        value = self.sum()
        self.expect(")")
        return value

    def literal(self) -> _Value:
        digits = self.token.rstrip("jJ")
        if len(digits) > 400 or abs(int(digits.lower().partition("e")[2] or 0)) > 400:
            self.fail("This number is far outside float64: rescale the formula.")
        value = al.number(Fraction(digits))
        imaginary = self.advance() != digits
        return _Value(al.multiply(value, al.I) if imaginary else value, imaginary)

    def named(self, name: str, start: int) -> _Value:
        is_function = name in FUNCTIONS or name == "where"
        if is_function and self.token == "(":
            self.advance()
            return self.where() if name == "where" else self.call(name, start)
        found = self.names.get(name, _CONSTANTS.get(name))
        if found is not None:
            return _Value(found, not found.real)
        if is_function:
            hint = f"put its argument in brackets, as in {name}(x)"
            self.fail(f"'{name}' is a function: {hint}.", start)
        if self.token == ".":
            self.fail(f"Unexpected '.': {_HINTS['.']}.")
        if self.token == "(":
            meant = misspelling_of(name, FUNCTIONS)
            hint = f"did you mean {meant}?" if meant else f"use {' '.join(FUNCTIONS)} or where."
            self.fail(f"Unknown function '{name}': {hint}", start)
        close = difflib.get_close_matches(name.lower(), [*self.names, *_CONSTANTS], 1)
        close = ["I"] if name in ("i", "j") else close
        hint = f"did you mean {close[0]}? Otherwise give" if close else "give"
        known = f" The variables are {', '.join(self.names)}." if self.names else ""
        self.fail(f"Unknown name '{name}': {hint} it a domain, such as {name}=0:1.{known}", start)

    def call(self, name: str, start: int) -> _Value:
        function, args = FUNCTIONS[name], [self.sum()]
        while self.token == ",":
            self.advance()
            args.append(self.sum())
        self.expect(")")
        if len(args) != (function.arity or max(len(args), 2)):
            self.fail(f"{name} takes {_ARITIES[function.arity]}, and has {len(args)}.", start)
        if name == "pow":
            return self.power(args[0], args[1], start)
        if name == "exp":
            return _Value(self.exp(args[0].expr), args[0].complex)
        exprs = [a.expr for a in args]
        if function.on_complex and any(a.complex for a in args):
            return _Value(function.on_complex(*exprs), not function.real_valued)
        if not all(e.real for e in exprs):
            self.fail(
                f"{name} needs real arguments: apply it to re(...), im(...) or abs(...).", start
            )
        if function.domain:
            self.guard(instance(function.domain, exprs[:1]), start)
        return _Value(function.on_reals(*exprs), False)

    def condition(self) -> Choice:
        links: list[Choice] = []
        start, left = self.start, self.sum()
        while self.token in _COMPARISONS:
            symbol, right = self.advance(), self.sum()
            difference = al.subtract(left.expr, right.expr)
            if not difference.real and symbol not in ("==", "!="):
                self.fail("Complex values have no order: compare abs, re or im of them.", start)
            links.append(_compare(symbol, difference if difference.real else al.abs2(difference)))
            left = right
        if not links:
            self.fail("where needs a comparison first, as in where(x > 0, a, b).", start)
        return lambda yes, no: reduce(lambda inner, link: link(inner, no), links, yes)

    def where(self) -> _Value:
        choose, branches = self.condition(), []
        for order in (1, -1):
            self.expect(",")
            first = len(self.guards)
            branches.append(self.sum())
            # Only the chosen branch needs to be defined.
            self.guards[first:] = [
                Guard(choose(*(g.value, al.ONE)[::order]), g.text) for g in self.guards[first:]
            ]
        self.expect(")")
        return _Value(choose(*(b.expr for b in branches)), any(b.complex for b in branches))


def parse(text: str, names: Mapping[str, Expr], is_target: bool = False) -> Formula:
    """Read a formula whose variables are `names`. They hide constants of the same name."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Shorten it, or pass a Python callable."
        )
    parser = _Parser(text, names, is_target)
    try:
        value = parser.sum()
    except ZeroDivisionError:
        parser.fail("The formula divides by zero everywhere: check this term.", parser.last_end - 1)
    parser.expect("")
    (expr,) = without_overflow([value.expr]) if is_target else [value.expr]
    return Formula(text, expr, tuple(parser.guards))


@cache
def _template(text: str, arity: int) -> Expr:
    names = ("x",) if arity == 1 else ("y", "x")
    return parse(text, {name: al.variable(k) for k, name in enumerate(names)}).expr


def instance(text: str, args: Sequence[Expr]) -> Expr:
    """A formula of a primitive's record, at these arguments."""
    return al.substitute([_template(text, len(args))], args)[0]
