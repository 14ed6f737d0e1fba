"""Random .proto files, and random messages of their types."""

import struct

from avro_random import random_text
from google.protobuf.descriptor import FieldDescriptor as F
from protobuf_oracle import DATE, DECIMAL, TIMESTAMP, is_map
from protoc import BUILT_IN

KEYS = "int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string string".split()
SCALARS = [*KEYS, "float", "double", "bytes", "string"]
KNOWN = [f"google.protobuf.{name}" for name in "Any Duration Empty Struct Value ListValue Timestamp Timestamp".split()]
KNOWN += [f"google.protobuf.{name}Value" for name in "Double Float Int64 UInt64 Int32 UInt32 Bool String Bytes".split()]
KNOWN += [DATE, "google.type.Money", DECIMAL, DECIMAL]


def random_file(rng):
    """Its first message is shop.M0. A message uses later ones, and rarely itself or an earlier one."""
    syntax = rng.choice(["proto2", "proto3", "proto3", "2023", "2024"])
    count, groups = rng.randint(1, 4), iter(range(1000))

    def field(number, at, in_oneof):
        kinds = [SCALARS] * 5 + [KNOWN, KNOWN, ["Kind"]] + [[f"M{later}"] for later in range(at + 1, count)]
        kind = f"M{rng.randint(0, at)}" if rng.random() < 0.03 else rng.choice(rng.choice(kinds))
        is_message, options = kind not in SCALARS and kind != "Kind", []
        if kind == DECIMAL and rng.random() < 0.7:
            precision = rng.choice([5, 9, 18, 19, 38])
            params = f'{{key: "precision", value: "{precision}"}}, {{key: "scale", value: "{rng.randint(0, 4)}"}}'
            options.append(f"(confluent.field_meta) = {{params: [{params}]}}")
        form = "single" if in_oneof else rng.choice(["single"] * 4 + ["optional", "repeated", "repeated", "map"])
        label = {"single": "optional" * (syntax == "proto2" and not in_oneof), "repeated": "repeated"}.get(form, "")
        if form == "optional" and syntax[0] == "p":
            label = "required" if syntax == "proto2" and not is_message and rng.random() < 0.3 else "optional"
        elif form == "optional" and not is_message:
            options.append(f"features.field_presence = {rng.choice(['IMPLICIT', 'EXPLICIT', 'LEGACY_REQUIRED'])}")
        if form == "map":
            kind = f"map<{rng.choice(KEYS)}, {kind}>"
        elif is_message and syntax[0] == "2" and rng.random() < 0.2:
            options.append(f"features.message_encoding = {rng.choice(['DELIMITED', 'LENGTH_PREFIXED'])}")
        elif syntax == "proto2" and not in_oneof and rng.random() < 0.05:
            return f"{label} group Group{next(groups)} = {number} {{ optional int32 a = 1; repeated string b = 20; }}"
        return f"{label} {kind} f{number} = {number}{f' [{chr(44).join(options)}]' * bool(options)};"

    def message(at):
        size = rng.choice([0, 1, 3, 6, 6, 12, 70 if at == 0 else 2]) or int(at == 0)
        pool = [*range(1, size + 3), *rng.sample([100, 2047, 2048, 70_000, 2**29 - 1], 2)]
        numbers, lines = rng.sample(pool, size), []
        while numbers:
            some = [numbers.pop() for _ in range(min(len(numbers), rng.choice([1] * 8 + [2, 3])))]
            fields = " ".join(field(number, at, len(some) > 1) for number in some)
            lines.append(f"oneof o{some[0]} {{ {fields} }}" if len(some) > 1 else fields)
        return f"message M{at} {{\n  " + "\n  ".join(lines) + "\n}"

    head = [f'syntax = "{syntax}";' if syntax[0] == "p" else f'edition = "{syntax}";', "package shop;"]
    body = [*map(message, range(count)), "enum Kind { ZERO = 0; ONE = 1; FEW = 7; MANY = 100000; LESS = -3; }"]
    used = lambda file: any(f"{file.package}.{each.name} " in " ".join(body).replace(">", " ") for each in file.message_type)
    head += [f'import "{file.name}";' for file in BUILT_IN.file if used(file) or "meta" in file.name and "field_meta" in str(body)]
    if syntax[0] == "2":
        features = ["field_presence = IMPLICIT", "message_encoding = DELIMITED", "repeated_field_encoding = EXPANDED"]
        head += [f"option features.{each};" for each in features if rng.random() < 0.3]
    return "\n".join(head + body)


def random_integer(rng, bits, is_signed):
    least, size = -(2 ** (bits - 1)) * is_signed, 2 ** rng.choice([1, 7, 8, 14, 31, 32, 56, bits])
    value = rng.choice([0, least, least + 2**bits - 1, rng.randrange(size), rng.randrange(size), -rng.randrange(size)])
    return (value - least) % 2**bits + least


def random_scalar(rng, field):
    if field.enum_type:
        return rng.choice([value.number for value in field.enum_type.values] + [5, 1500, -1] * (not field.enum_type.is_closed))
    if field.type in (F.TYPE_FLOAT, F.TYPE_DOUBLE):
        return rng.choice([0.0, -0.0, 1.5, float("inf"), float("nan"), *struct.unpack("f", rng.randbytes(4))])
    if field.type == F.TYPE_STRING:
        return random_text(rng) * rng.choice([1, 1, 1, 9])
    if field.type in (F.TYPE_BYTES, F.TYPE_BOOL):
        return rng.randbytes(rng.choice([0, 1, 5, 130])) if field.type == F.TYPE_BYTES else rng.random() < 0.5
    is_long, is_signed = field.cpp_type in (F.CPPTYPE_INT64, F.CPPTYPE_UINT64), field.cpp_type <= F.CPPTYPE_INT64
    return random_integer(rng, 64 if is_long else 32, is_signed)


def fill(rng, message, depth=0):
    message.SetInParent()
    name = message.DESCRIPTOR.full_name
    if name == TIMESTAMP:
        message.seconds = rng.choice([0, -1, rng.randrange(2**32), -62_135_596_800])
        message.nanos = rng.choice([0, 0, 5000, 999_999_999, rng.randrange(10**9)])
    elif name == DATE:
        message.year, message.month, message.day = rng.choice([1, 1969, 2024, 9999]), rng.randint(1, 12), rng.randint(1, 28)
    elif name == DECIMAL:
        digits = rng.choice([0, 1, -1, 7] * 5 + [rng.randrange(-(10**20), 10**20)]) * rng.choice([1, 10_000])
        message.value = digits.to_bytes(rng.choice([12, 17]), "big", signed=True) if digits else rng.choice([b"", b"\0"])
        message.scale = rng.randint(0, 4) if digits % 10_000 == 0 else 0
    else:
        for field in message.DESCRIPTOR.fields:
            if field.is_required or rng.random() < (0.7 if depth < 3 else 0.25 * (depth < 6)):
                fill_field(rng, message, field, depth + 1)
    return message


def fill_field(rng, message, field, depth):
    place = getattr(message, field.name)
    for _ in range(rng.choice([0, 1, 2, 3, 15 if depth == 1 else 1]) if field.is_repeated else 1):
        if is_map(field):
            key, item = (field.message_type.fields_by_number[number] for number in (1, 2))
            if item.message_type:
                fill(rng, place[random_scalar(rng, key)], depth)
            else:
                place[random_scalar(rng, key)] = random_scalar(rng, item)
        elif field.message_type:
            fill(rng, place.add() if field.is_repeated else place, depth)
        elif field.is_repeated:
            place.append(random_scalar(rng, field))
        else:
            setattr(message, field.name, random_scalar(rng, field))
