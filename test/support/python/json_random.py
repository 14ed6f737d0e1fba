"""Random types, as JSON Schema and as Avro, and their values as JSON text in every spelling."""

import json
import struct
from decimal import Decimal, localcontext
from itertools import count

from avro_mutations import BAD_UTF8

KEYS = ["id", "ID", "a b", "a_b", "", "_offset", "_rest", "__proto__", "é", "😀", 'q"\\', "schema", "payload", "k" * 40]
SCALARS = ["long", "long", "double", "double", "boolean", "string", "string", "string"]
SPELLINGS = [b'"', b"\\", b"\\u", b"\\ud83d", b"\\udc00", b"\\u0041", b"\x1f", b"\0", b"NaN", b"null", b"true", b"1e999"]
SPELLINGS += [*(bytes([sign]) for sign in b"{}[],:-+.eE0159 \n"), b"9" * 20, b'"x":1,', b'"f0":1,', b"[" * 1200, b"{}", b"[]"]


def random_type(rng, scalars, has_maps, depth=0):
    """A scalar's name, or (kind, items), or ("object", {key: type})."""
    form = rng.random()
    if depth and (depth > 3 or form < 0.65):
        return rng.choice(scalars)
    if depth and form < 0.85:
        return "map" if has_maps and form < 0.72 else "array", random_type(rng, scalars, has_maps, depth + 1)
    size = rng.choice([1, 3, 6] if depth else [2, 8, 14, 70])
    keys = [rng.choice(KEYS) if rng.random() < 0.15 else f"f{at}" for at in range(size)]
    return "object", {key: random_type(rng, scalars, has_maps, depth + 1 + (size > 20)) for key in keys}


def as_json_schema(rng, kind, definitions):
    if isinstance(kind, str):
        name = {"long": "integer", "double": "number"}.get(kind, kind)
        return {} if kind == "any" else rng.choice([{"type": name}, {"type": [name, "null"]}])
    form, inner = kind
    if form == "object":
        schema = {"type": form, "properties": {key: as_json_schema(rng, each, definitions) for key, each in inner.items()}}
    else:
        items = as_json_schema(rng, inner, definitions)
        schema = {"type": form, "items": items} if form == "array" else {"type": "object", "additionalProperties": items}
    if rng.random() < 0.7:
        return schema
    definitions[name := f"d{len(definitions)}"] = schema
    return {"oneOf": [{"type": "null"}, {"$ref": f"#/$defs/{name}"}]}


def as_avro(kind, numbers=None):
    numbers = numbers or count()
    if isinstance(kind, str):
        if not kind.startswith("decimal"):
            return kind
        precision, scale = map(int, kind[8:-1].split(","))
        return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}
    form, inner = kind
    if form != "object":
        return {"type": form, "items" if form == "array" else "values": ["null", as_avro(inner, numbers)]}
    fields = [{"name": key, "type": ["null", as_avro(each, numbers)]} for key, each in inner.items()]
    return {"type": "record", "name": f"R{next(numbers)}", "fields": fields}


def near_halfway(rng, code, bits):
    """A text at or just beside the middle between two neighbouring reals, of a size that the engine converts or not."""
    size = struct.calcsize(code)
    word = int.from_bytes(struct.pack(code, rng.uniform(1, 2) * 10 ** rng.randint(-9, 19)), "little")
    word = word >> bits << bits if rng.random() < 0.1 else word
    low, high = (Decimal(struct.unpack(code, (word + step).to_bytes(size, "little"))[0]) for step in rng.choice([(0, 1), (-1, 0)]))
    with localcontext(prec=400):
        middle = (low + high) / 2
    return format(middle, rng.choice([".16e", ".17e", ".18e", ".19e", ".30e", "e"]))


def real_text(rng, kind):
    form = rng.randrange(7)
    if form == 0:
        return near_halfway(rng, *(("<d", 52) if kind == "double" else ("<f", 23)))
    if form == 1 and kind == "double":
        return repr(rng.choice([-1, 1]) * struct.unpack("<d", rng.randrange(0x7FF << 52).to_bytes(8, "little"))[0])
    if form == 2:
        return rng.choice(["0.0", "-0.0", "0e0", "1E+2", "12", "-7", "1e22", "1e23", "0.000000000000000000000001", "1e-00007"])
    if form == 3:
        return f"{rng.randrange(10 ** rng.randint(1, 12))}.{rng.randrange(10**22):022}"[: rng.randint(14, 24)]
    return repr(rng.random() * 10 ** rng.randint(-6, 12)) if form < 6 else f"{rng.randrange(-10**5, 10**5) / 100}"


class Speller:
    """Writes values as one producer does, who now and then does otherwise."""

    def __init__(self, rng, text):
        self.rng, self.text = rng, text
        self.comma, self.colon = rng.choice([(",", ":"), (",", ":"), (", ", ": "), (" ,\r\n\t", " : ")])
        self.is_ascii, self.disorder, self.gaps = rng.random() < 0.5, rng.choice([0, 0.1, 1]), rng.choice([0, 0.1, 0.5])

    def string(self, text):
        written = json.dumps(text, ensure_ascii=self.is_ascii != (self.rng.random() < 0.05))
        return written.replace("/", "\\/").replace("id", "\\u0069d") if self.rng.random() < 0.05 and "\\" not in written else written

    def listed(self, opening, items, closing):
        space = " " * (self.rng.random() < 0.03)
        return opening + space + (self.comma + space).join(items) + space + closing

    def members(self, pairs):
        return self.listed("{", [self.string(key) + self.colon + value for key, value in pairs], "}")

    def value(self, kind, is_full=False):
        """A full one shows every type."""
        rng = self.rng
        if kind == "any":
            kind = random_type(rng, SCALARS, False, 2)
        if isinstance(kind, str):
            return "0.5" if is_full and kind == "double" else self.scalar(kind)
        form, inner = kind
        item = lambda kind: "null" if not is_full and rng.random() < self.gaps / 2 else self.value(kind, is_full)
        size = 1 if is_full else rng.choice([0, 1, 2, 3, 15 if isinstance(inner, str) else 2])
        if form == "array":
            return self.listed("[", [item(inner) for _ in range(size)], "]")
        if form == "map":
            return self.members((key, item(inner)) for key in dict.fromkeys(self.text(rng) for _ in range(size)))
        keys = [key for key in inner if is_full or rng.random() >= self.gaps]
        if rng.random() < self.disorder:
            rng.shuffle(keys)
        return self.members((key, item(inner[key])) for key in keys)

    def scalar(self, kind):
        rng = self.rng
        if kind == "string":
            return self.string(self.text(rng))
        if kind == "boolean":
            return rng.choice(["true", "false"])
        if kind in ("double", "float"):
            return real_text(rng, kind)
        if kind.startswith("decimal"):
            precision, scale = map(int, kind[8:-1].split(","))
            digits = rng.choice([-1, 1]) * rng.randrange(10 ** rng.randint(1, precision))
            return format(Decimal(f"{digits}e-{rng.choice([scale, scale, scale // 2])}"), rng.choice("ffe"))
        most = 2 ** (31 if kind == "int" else 63)
        return str(rng.choice([rng.randrange(-most, most) >> rng.randrange(64)] * 8 + [most - 1, -most]))


def mutated(rng, data):
    at = rng.randint(0, len(data))
    inserted = rng.choice([rng.choice(SPELLINGS)] * 4 + [rng.choice(BAD_UTF8), rng.randbytes(1), b""])
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    # From one comma or colon up to a comma, which often leaves valid JSON.
    start = max(data.rfind(rng.choice([b",", b":"]), 0, at), 0) + 1
    end = max(data.find(b",", start), start)
    other = rng.choice([b"1", b"2.5", b'"s"', b"[1]", b'["s",{}]', b'{"n":[null]}', b"true", b"18446744073709551615"])
    return rng.choice(
        [data[:at], data[:at] + flipped + data[at + 1 :], data[:at] + data[rng.randint(0, at) :]]
        + [data[:at] + inserted + data[at + rng.randrange(2) :], data[:start] + other + data[end:]] * 3
    )
