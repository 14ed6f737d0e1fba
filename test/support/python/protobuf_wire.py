"""Protobuf's wire, field by field: other ways to write a message, and what Sluice refuses though Python reads it."""

from google.protobuf.descriptor import FieldDescriptor as F
from protobuf_oracle import Refused

VARINT, I64, LEN, START, END, I32 = range(6)
WIRE_TYPES = dict.fromkeys([F.TYPE_DOUBLE, F.TYPE_FIXED64, F.TYPE_SFIXED64], I64)
WIRE_TYPES |= dict.fromkeys([F.TYPE_FLOAT, F.TYPE_FIXED32, F.TYPE_SFIXED32], I32)
WIRE_TYPES |= dict.fromkeys([F.TYPE_STRING, F.TYPE_BYTES, F.TYPE_MESSAGE], LEN) | {F.TYPE_GROUP: START}


class Unjudged(Exception):
    """Python moves the value to the unknown fields, where Sluice lands it or refuses it."""


def varint(value, padding=0):
    out = bytearray()
    while value >= 0x80 or padding:
        padding -= value < 0x80
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def read_varint(data, at):
    value = shift = 0
    while data[at] >= 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    value |= data[at] << shift
    if value >> 64:
        raise Refused("a varint over 64 bits")
    return value, at + 1


def read_value(data, at, number, wire_type):
    """A varint's number, or the bytes of any other value; and where it ends."""
    if wire_type == VARINT:
        return read_varint(data, at)
    if wire_type == START:
        end = at
        while (tag := read_varint(data, end))[0] != number << 3 | END:
            if tag[0] < 8:
                raise Refused("the field number 0 in an unknown group")
            _, end = read_value(data, tag[1], tag[0] >> 3, tag[0] & 7)
        return data[at:end], tag[1]
    size, at = read_varint(data, at) if wire_type == LEN else (8 if wire_type == I64 else 4, at)
    return data[at : at + size], at + size


def fields_in(data):
    """Of bytes that Python reads."""
    at = 0
    while at < len(data):
        tag, at = read_varint(data, at)
        value, at = read_value(data, at, tag >> 3, tag & 7)
        yield tag >> 3, tag & 7, value


def items_in(data, wire_type):
    at = 0
    while at < len(data):
        value, at = read_value(data, at, 0, wire_type)
        yield value


def bare(wire_type, value):
    return varint(value) if wire_type == VARINT else varint(len(value)) + value if wire_type == LEN else value


def written(number, wire_type, value, padding=0):
    tag = number << 3 | wire_type
    closing = varint(tag + 1) if wire_type == START else b""
    return varint(tag, padding * (tag < 1 << 21)) + bare(wire_type, value) + closing


def rewritten(rng, kind, data, extra=lambda kind: []):
    """The same values in another order, packed otherwise, and with some messages in two parts."""
    out = []
    for number, wire_type, value in fields_in(data):
        field = kind.fields_by_number[number]
        own = WIRE_TYPES.get(field.type, VARINT)
        if field.message_type:
            parts = [written(*each) for each in fields_in(value)]
            cut = rng.randint(0, len(parts))
            is_split = not field.is_repeated and not field.containing_oneof and rng.random() < 0.05
            halves = [b"".join(parts[:cut]), b"".join(parts[cut:])] if is_split else [value]
            out += [written(number, own, rewritten(rng, field.message_type, half, extra)) for half in halves]
        elif wire_type != own and rng.random() < 0.5:
            out += [written(number, own, item) for item in items_in(value, own)] + [written(number, LEN, b"")]
        elif field.is_repeated and wire_type == own != LEN and rng.random() < 0.5:
            out.append(written(number, LEN, bare(own, value)))
        else:
            out.append(written(number, wire_type, value, int(rng.random() < 0.03)))
    out += extra(kind)
    rng.shuffle(out)
    return b"".join(out)


def check_strictly(kind, data):
    for number, wire_type, value in fields_in(data):
        field = kind.fields_by_number.get(number)
        if field is None:
            if kind.GetOptions().map_entry:
                raise Unjudged
            continue
        own = WIRE_TYPES.get(field.type, VARINT)
        if wire_type != own and not (field.is_repeated and wire_type == LEN and own != START):
            raise Refused("a wrong wire type")
        for item in [value] if wire_type == own else items_in(value, own):
            check_value(field, item)


def check_value(field, value):
    if field.message_type:
        check_strictly(field.message_type, value)
    elif field.type == F.TYPE_STRING:
        try:
            value.decode()
        except UnicodeDecodeError:
            raise Refused("a string that is not UTF-8")
    elif field.type == F.TYPE_BOOL and value > 1:
        raise Refused("a boolean over 1")
    elif field.type in (F.TYPE_INT32, F.TYPE_ENUM, F.TYPE_UINT32, F.TYPE_SINT32) and value >> 32:
        if field.type in (F.TYPE_UINT32, F.TYPE_SINT32) or value < 2**64 - 2**31:
            raise Refused("a 32-bit integer with more bits")
    if field.enum_type and field.enum_type.is_closed and (value + 2**31) % 2**32 - 2**31 not in field.enum_type.values_by_number:
        raise Unjudged
