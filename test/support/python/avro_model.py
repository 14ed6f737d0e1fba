"""A strict Avro decoder, and the rows that docs/types.md promises, in the form of `readers.lossless_rows`."""

import json
import struct
from base64 import b64encode
from decimal import Decimal
from uuid import UUID

from avro_random import branch_name
from readers import float_of, with_nanos


INVALID = "not Avro"
MISFIT = "a value that does not fit its column"
TOO_MANY = "over 2^20 items that take no bytes"
BAD_BLOCK = "a block of -2^63 items, or whose size is negative or past the end"
EMPTY_ITEMS = 2**20
NUMBERS = ["int", "long", "float", "double"]
DIGITS = {"millis": 3, "micros": 6, "nanos": 9}


class Refused(Exception):
    """Its argument is the reason: INVALID where any reader must refuse, or else one of Sluice's own rules."""


class Costly(Exception):
    """The event may be good, but has more items than the caller would wait for."""


def require(condition, reason=INVALID):
    if not condition:
        raise Refused(reason)


def takes_no_bytes(node):
    return node["type"] == "null" or (node["type"] == "record" and all(takes_no_bytes(f) for _, f in node["fields"]))


def decode_strictly(root, body, is_unjudged=None, marks=None, patience=EMPTY_ITEMS):
    """
    What a value holds is not judged if `is_unjudged(node)`; only its extent is. `marks` gains where the parts lie, as
    (kind, start, end) or, for a block, (kind, start, the bounds of its items).
    """
    at = empty_items = 0

    def mark(kind, start, end):
        if marks is not None:
            marks.append((kind, start, end))

    def take(size):
        nonlocal at
        require(0 <= size <= len(body) - at)
        at += size
        return body[at - size : at]

    def integer(bits):
        nonlocal at
        start, value = at, 0
        for shift in range(0, 70, 7):
            require(at < len(body))
            byte = body[at]
            at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                require(value < 2**64, "a varint over 64 bits or 10 bytes")
                require(value < 2**bits, "an int, length or index over 32 bits")
                mark("varint", start, at)
                return (value >> 1) ^ -(value & 1)
        raise Refused("a varint over 64 bits or 10 bytes")

    def pick(choices):
        index = integer(32)
        require(index < len(choices))
        require(index >= 0, "a negative index of a union or enum")
        return choices[index]

    def sized(kind, is_judged):
        start = at
        content = take(integer(32))
        mark(kind, start, at)
        return content.decode() if kind == "string" and is_judged else content

    def blocks(node, item):
        nonlocal empty_items
        items = []
        while True:
            start, count = at, integer(64)
            if count == 0:
                return items
            if count < 0:
                size = integer(32)
                require(0 <= size <= len(body) - at, BAD_BLOCK)
            if node["type"] == "array" and takes_no_bytes(node["items"]):
                empty_items += abs(count)
                require(empty_items <= EMPTY_ITEMS, TOO_MANY)
                if empty_items > patience:
                    raise Costly
            # fastavro cannot negate this one, and takes it for none.
            require(count != -(2**63), BAD_BLOCK)
            bounds = [at]
            for _ in range(abs(count)):
                items.append(item())
                bounds.append(at)
            mark(node["type"], start, bounds)

    def read(node, parents, is_judged):
        """`parents` is None inside a value that lands as JSON, which keeps all its fields and a map's repeated keys."""
        is_judged = is_judged and not (is_unjudged and parents is not None and is_unjudged(node))
        match node["type"]:
            case "null":
                return None
            case "boolean":
                (byte,) = take(1)
                mark("boolean", at - 1, at)
                require(byte < 2 or not is_judged, "a boolean over 1")
                return byte == 1
            case "int" | "long":
                return integer(32 if node["type"] == "int" else 64)
            case "float":
                return struct.unpack("<f", take(4))[0]
            case "double":
                return struct.unpack("<d", take(8))[0]
            case "string" | "bytes":
                return sized(node["type"], is_judged)
            case "fixed":
                return take(node["size"])
            case "enum":
                return pick(node["symbols"]) if is_judged else integer(32)
            case "union":
                branch = pick(node["branches"])
                return (branch_name(branch), read(branch, parents, is_judged))
            case "record":
                inside = None if parents is None or node["name"] in parents else (*parents, node["name"])
                return {name: read(field, inside, is_judged) for name, field in node["fields"]}
            case "array":
                return blocks(node, lambda: read(node["items"], parents, is_judged))
            case "map":
                pairs = blocks(node, lambda: (sized("string", is_judged), read(node["items"], parents, is_judged)))
                require(len(dict(pairs)) == len(pairs) or not is_judged, "a map with a key twice")
                return dict(pairs)

    try:
        value = read(root, (), True)
    except UnicodeDecodeError:
        raise Refused(INVALID) from None
    require(at == len(body), "bytes left over")
    return value


class Equal:
    """Equals whatever `parse` turns into the value."""

    def __init__(self, value, parse):
        self.value, self.parse = value, parse

    def __eq__(self, other):
        return other is not None and self.value == self.parse(other)

    def __repr__(self):
        return repr(self.value)


def real_of(value):
    return float_of(float(value))


def branch_of(node, name):
    return next(branch for branch in node["branches"] if branch_name(branch) == name)


def avro_json(node, value):
    match node["type"]:
        case "union":
            return None if value[0] == "null" else {value[0]: avro_json(branch_of(node, value[0]), value[1])}
        case "record":
            return {name: avro_json(field, value[name]) for name, field in node["fields"]}
        case "array":
            return [avro_json(node["items"], item) for item in value]
        case "map":
            return {key: avro_json(node["items"], item) for key, item in value.items()}
        case "bytes" | "fixed":
            return value.decode("latin1")
        case "float" | "double":
            return Equal(real_of(value), real_of)
    return value


def exact_number(value, kind):
    """The same number as one of that kind."""
    if kind in ("int", "long"):
        limit = 2**31 if kind == "int" else 2**63
        require(-limit <= value < limit and value == int(value) and str(value) != "-0.0", MISFIT)
        return int(value)
    try:
        (rounded,) = struct.unpack(kind[0], struct.pack(kind[0], value))
    except OverflowError:
        raise Refused(MISFIT) from None
    require(rounded == value or value != value, MISFIT)
    return rounded


def shifted(value, digits):
    require(digits >= 0 or value % 10**-digits == 0, MISFIT)
    return value * 10**digits if digits >= 0 else value // 10**-digits


def record_cell(node, value, pinned, parents, column):
    """A pinned column may have `defaults` for fields that a writer lacks, and may be one that `ignores` unknown ones."""
    written, cells = dict(node["fields"]), {}
    for name, field in column["fields"]:
        if name in written:
            cells[name] = cell(written[name], value[name], pinned, parents, field)
        elif pinned:
            require(name in column.get("defaults", {}), MISFIT)
            cells[name] = cell(field, column["defaults"][name], pinned, parents)
        else:
            cells[name] = None
    require(column.get("ignores") or written.keys() <= cells.keys(), MISFIT)
    return cells or True


def cell(node, value, pinned, parents, column=None):
    """`column` is the type that the column was made for, if that is not the writer's. Their unions must be alike."""
    column = column or node
    kind, logical = node["type"], node.get("logicalType", "")
    if kind == "union":
        name, inner = value
        if name == "null":
            return None
        names = [branch_name(branch) for branch in node["branches"]]
        at = names.index(name)
        content = cell(node["branches"][at], inner, pinned, parents, column["branches"][at])
        others = [each for each in names if each != "null"]
        return {each.split(".")[-1]: content if each == name else None for each in others} if others[1:] else content
    if kind == "record":
        if node["name"] in parents:
            return Equal(avro_json(node, value), json.loads)
        return record_cell(node, value, pinned, [*parents, node["name"]], column)
    if kind == "array":
        return [cell(node["items"], item, pinned, parents, column["items"]) for item in value]
    if kind == "map":
        return [[key, cell(node["items"], item, pinned, parents, column["items"])] for key, item in value.items()]
    if kind == "enum" and pinned and value not in column["symbols"]:
        require("default" in column, MISFIT)
        return column["default"]
    if logical == "decimal":
        require(value, "a decimal of no bytes")
        scale = column.get("scale", 0)
        unscaled = shifted(int.from_bytes(value, "big", signed=True), scale - node.get("scale", 0))
        require(column["precision"] > 38 or abs(unscaled) < 10 ** column["precision"], MISFIT)
        return format(Decimal(Decimal(unscaled).as_tuple()._replace(exponent=-scale)), "f")
    if logical == "duration":
        return dict(zip(["months", "days", "milliseconds"], map(str, struct.unpack("<III", value))))
    if kind == "bytes" and column["type"] == "string":
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise Refused(MISFIT) from None
    if kind == "string" and column["type"] == "bytes":
        return b64encode(value if isinstance(value, bytes) else value.encode()).decode()
    if kind in ("bytes", "fixed"):
        return str(UUID(bytes=value)) if logical == "uuid" else b64encode(value).decode()
    if "timestamp-" in logical:
        micros, nanos = divmod(shifted(value, 9 - DIGITS[logical.rpartition("-")[2]]), 1000)
        return with_nanos(str(exact_number(micros, "long")), nanos)
    if kind not in NUMBERS or logical == "date":
        return value
    stored = "long" if column["type"] == "int" and not pinned else column["type"]
    number = value if kind == stored else exact_number(value, stored)
    return str(number) if stored == "long" else number if stored == "int" else float_of(number)


def row(node, value, pinned, column=None):
    content = cell(node, value, pinned, [], column)
    return {"value": content} if node["type"] != "record" else content if node["fields"] else {}
