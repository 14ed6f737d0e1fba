"""Judges a row by what Python's json reads of its event, and by the columns that the table has in the end."""

import json
import math
from decimal import Decimal
from fractions import Fraction

from readers import float_of

MOST_KEY = 1000
BITS = {"integer": 32, "long": 64}


class Refused(Exception):
    """Python reads it, but it is no JSON, or not one value."""


class Misfit(Exception):
    pass


class Number:
    """Keeps its text, so that nothing is rounded before its column is known."""

    def __init__(self, text):
        self.text, self.is_integer = text, not any(sign in text for sign in ".eE")

    def __eq__(self, other):
        return isinstance(other, Number) and self.text == other.text

    def __repr__(self):
        return self.text

    @property
    def is_zero(self):
        return not self.text.lower().split("e")[0].strip("-0.")

    def exactly(self):
        if self.is_zero:
            return Fraction(0)
        if not 1e-330 < abs(float(self.text)) * 1e10 or math.isinf(float(self.text)):
            raise Misfit("it is out of every range")
        return Fraction(Decimal(self.text))


def refuse(why):
    raise Refused(why)


def members(pairs):
    return dict(pairs) if len(dict(pairs)) == len(pairs) else refuse("a key twice")


def parts_of(value):
    yield value
    for part in [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from parts_of(part)


def parsed(data):
    """Raises ValueError, RecursionError or Refused."""
    hooks = {"parse_int": Number, "parse_float": Number, "parse_constant": lambda _: refuse("NaN or Infinity")}
    value = json.loads(data.decode("utf-8-sig"), object_pairs_hook=members, **hooks)
    for part in parts_of(value):
        if isinstance(part, str) and any("\ud800" <= each <= "\udfff" for each in part):
            refuse("a lone surrogate")
    return value


def nearest_float(exact):
    """Of 32 bits. Rounding the double would round twice."""
    step = Fraction(2) ** max(math.frexp(exact)[1] - 24, -149)
    rounded = round(exact / step) * step
    return float(rounded) if abs(rounded) < 2**128 else math.inf


def number_cell(number, kind):
    exact = number.exactly()
    if kind in ("double", "float"):
        real = float(number.text) if kind == "double" or not exact else nearest_float(exact)
        if math.isinf(real) or (real == 0) != (exact == 0) or (number.is_integer and real != exact):
            raise Misfit("it would be rounded")
        return float_of(real)
    if kind in BITS:
        is_minus_zero = not exact and number.text[0] == "-" and not number.is_integer
        if exact.denominator > 1 or is_minus_zero or not -(2 ** (BITS[kind] - 1)) <= exact < 2 ** (BITS[kind] - 1):
            raise Misfit("it is no such integer")
        return str(exact) if kind == "long" else int(exact)
    if not kind.startswith("decimal"):
        raise Misfit("it is a number")
    precision, scale = map(int, kind[8:-1].split(","))
    digits = exact * 10**scale
    if digits.denominator > 1 or abs(digits) >= 10**precision:
        raise Misfit("it is no such decimal")
    return format(Decimal(f"{digits}e-{scale}"), "f")


def is_awkward(value):
    """Whether a new column might not hold it, even beside other numbers."""
    for part in parts_of(value):
        if isinstance(part, str) and len(part) > MOST_KEY // 2:
            return True
        try:
            if isinstance(part, Number):
                number_cell(part, "double")
        except Misfit:
            return True
    return False


class Judge:
    """`check` raises Misfit where a cell is not its value. Given no cell, only where no cell could be."""

    def __init__(self, declared):
        # Gives the keys that are kept of the object at a path, or None if all are.
        self.declared = declared

    def check(self, value, kind, notes, path, cell=...):
        def expect(wanted):
            if cell is not ... and (cell != wanted or type(cell) is not type(wanted)):
                raise Misfit(f"{path} is {cell!r:.300}, not {wanted!r:.300}")

        def cells(count):
            if cell is not ... and (not isinstance(cell, list) or len(cell) != count):
                expect(value)
            return [...] * count if cell is ... else cell

        shape = kind if isinstance(kind, str) else kind["type"]
        if value is None:
            expect(None)
        elif shape == "string" and notes.get("sluice.logicalType") == "json":
            if cell is not ... and (cell is None or parsed(cell.encode()) != value):
                expect(value)
        elif shape == "struct" and isinstance(value, dict):
            self.check_object(value, kind["fields"], path, cell)
        elif shape == "array" and isinstance(value, list):
            for item, each in zip(value, cells(len(value))):
                self.check(item, kind["elementType"], notes, f"{path}[]", each)
        elif shape == "map" and isinstance(value, dict):
            for (key, item), entry in zip(value.items(), cells(len(value))):
                self.check(key, "string", {}, f"{path}'s key", entry if entry is ... else entry[0])
                self.check(item, kind["valueType"], notes, f"{path}{{}}", entry if entry is ... else entry[1])
        elif isinstance(value, Number):
            expect(number_cell(value, shape))
        elif (shape, type(value)) in (("string", str), ("boolean", bool)):
            expect(value)
        else:
            raise Misfit(f"{path} does not fit {shape}")

    def check_object(self, value, fields, path, cell):
        if cell is None:
            raise Misfit(f"{path} is null")
        if (known := self.declared(path)) is not None:
            value = {key: each for key, each in value.items() if key in known}
        others = next((each for each in fields if each["metadata"].get("sluice.logicalType") == "other-keys"), None)
        kept = others and cell is not ... and cell[others["name"]]
        kept = parsed(kept.encode()) if kept else {}
        if any(key not in value or value[key] != each for key, each in kept.items()):
            raise Misfit(f"{path} keeps {kept}")
        left = {key: each for key, each in value.items() if key not in kept}
        for field in fields:
            if field is not others:
                key, own = field["metadata"].get("sluice.avroName", field["name"]), cell if cell is ... else cell[field["name"]]
                self.check(left.pop(key, None), field["type"], field["metadata"], f"{path}.{key}", own)
        if left and (cell is not ... or is_awkward(left)):
            raise Misfit(f"{path} lacks {left!r:.300}")
