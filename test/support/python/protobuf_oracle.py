"""What a Protobuf event must become, from the message that Python's protobuf reads."""

import json
from base64 import b64encode
from datetime import date
from decimal import Context, Decimal

from google.protobuf.descriptor import FieldDescriptor as F
from readers import float_of

EXACT = Context(prec=10_000, Emax=10**10, Emin=-(10**10))
STRUCTS = {f"google.protobuf.{name}" for name in ["Struct", "Value", "ListValue"]}
TIMESTAMP, DATE, DECIMAL = "google.protobuf.Timestamp", "google.type.Date", "confluent.type.Decimal"
LONGS = {F.TYPE_INT64, F.TYPE_UINT64, F.TYPE_SINT64, F.TYPE_FIXED64, F.TYPE_SFIXED64}


class Refused(Exception):
    """Python reads the event, and Sluice must not."""


def is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def is_wrapper(kind):
    return kind.file.name == "google/protobuf/wrappers.proto"


def unknown_bytes(message):
    rest = type(message)()
    rest.CopyFrom(message)
    for field, _ in rest.ListFields():
        rest.ClearField(field.name)
    return rest.SerializePartialToString()


def text_of(content):
    return b64encode(content).decode()


def enum_name(field, number):
    value = field.enum_type.values_by_number.get(number)
    return value.name if value else None


def members(message, field, convert):
    """A field's value, its items, or its entries as a dict."""
    value = getattr(message, field.name)
    if is_map(field):
        key, item = (field.message_type.fields_by_number[number] for number in (1, 2))
        return {name: convert(item, value[name]) for name in value}, key
    return [convert(field, each) for each in value] if field.is_repeated else convert(field, value), None


class Json:
    """Equal to any text of this value."""

    def __init__(self, value):
        self.value = value

    def __eq__(self, text):
        return isinstance(text, str) and json.loads(text, parse_int=float) == self.value

    def __repr__(self):
        return json.dumps(self.value)


class Entries:
    """Equal to the same entries in any order."""

    def __init__(self, entries):
        self.entries = entries

    def __eq__(self, pairs):
        return isinstance(pairs, list) and len(pairs) == len(self.entries) and self.entries == dict(pairs)

    def __repr__(self):
        return repr(self.entries)


class Struct(dict):
    """A struct has its column for unknown fields only once an event has needed it."""

    def __eq__(self, cell):
        return isinstance(cell, dict) and dict(self) == {"_unknown": None} | cell

    def __ne__(self, cell):
        return not self == cell


def as_json(field, value):
    if field.type == F.TYPE_ENUM:
        return None if field.enum_type.name == "NullValue" else enum_name(field, value) or value
    if field.type == F.TYPE_BYTES:
        return text_of(value)
    if field.type in (F.TYPE_FLOAT, F.TYPE_DOUBLE):
        return value if value == 0 else float_of(value)
    return message_json(value) if field.message_type else str(value) if field.type in LONGS else value


def message_json(message):
    kind, unknown = message.DESCRIPTOR, unknown_bytes(message)

    def member(field):
        value, key = members(message, field, as_json)
        return {name if isinstance(name, str) else json.dumps(name): item for name, item in value.items()} if key else value

    if not unknown and (is_wrapper(kind) or kind.full_name in STRUCTS):
        fields = kind.fields if len(kind.fields) == 1 else [field for field, _ in message.ListFields()]
        return member(fields[0]) if fields else None
    if not unknown and kind.full_name == TIMESTAMP and 0 <= message.nanos < 10**9:
        if -62_135_596_800 <= message.seconds <= 253_402_300_799:
            return message.ToJsonString()
    fields = kind.fields if kind.full_name == "google.protobuf.Any" else [field for field, _ in message.ListFields()]
    return {field.name: member(field) for field in fields} | ({"_unknown": text_of(unknown)} if unknown else {})


def decimal_cell(field, message):
    value = Decimal(int.from_bytes(message.value, "big", signed=True)).scaleb(-message.scale, EXACT)
    params = next((meta.params for _, meta in field.GetOptions().ListFields() if hasattr(meta, "params")), None)
    if not params:
        if abs(message.scale) > 1000:
            return f"{int.from_bytes(message.value, 'big', signed=True)}E{-message.scale}"
        return format(value, "f")
    precision, scale = int(params["precision"]), int(params["scale"])
    if value and not -scale - 200 < value.adjusted() < precision - scale:
        raise Refused("a value that does not fit its column")
    fitted = value.quantize(Decimal(1).scaleb(-scale), context=EXACT)
    if fitted != value:
        raise Refused("a value that does not fit its column")
    return format(fitted, "f")


def known_cell(field, message):
    name = message.DESCRIPTOR.full_name
    if unknown_bytes(message):
        raise Refused("an unknown field where no column can keep it")
    if name == DECIMAL:
        return decimal_cell(field, message)
    if name == DATE:
        try:
            return (date(message.year, message.month, message.day) - date(1970, 1, 1)).days
        except (ValueError, OverflowError):
            raise Refused("a value that does not fit its column")
    if name != TIMESTAMP:
        return cell(message.DESCRIPTOR.fields[0], message.value, (), None)
    if not 0 <= message.nanos < 10**9 or abs(message.seconds) > (2**63 - 1) // 10**6 - 1:
        raise Refused("a value that does not fit its column")
    micros, nanos = divmod(message.seconds * 10**9 + message.nanos, 1000)
    return f"{micros}+{nanos}" if nanos else str(micros)


def cell(field, value, ancestors, outer):
    """`outer` is the field whose options count: that of a map, for its values."""
    kind = field.message_type
    if kind is None:
        if field.type == F.TYPE_ENUM:
            return enum_name(field, value) or str(value)
        if field.type in (F.TYPE_FLOAT, F.TYPE_DOUBLE):
            return float_of(value)
        return text_of(value) if field.type == F.TYPE_BYTES else value if isinstance(value, (bool, str)) else str(value)
    if kind.full_name in STRUCTS or kind.full_name in ancestors:
        return Json(message_json(value))
    if is_wrapper(kind) or kind.full_name in (TIMESTAMP, DATE, DECIMAL):
        return known_cell(outer, value)
    return struct_of(value, ancestors)


def struct_of(message, ancestors=()):
    """In the form of `readers.lossless_rows`, with each time joined with its nanoseconds."""
    inner = (*ancestors, message.DESCRIPTOR.full_name)
    row = Struct(_unknown=text_of(unknown_bytes(message)) or None)
    for field in message.DESCRIPTOR.fields:
        if field.has_presence and not message.HasField(field.name):
            row[field.name] = None
            continue
        value, key = members(message, field, lambda each, value: cell(each, value, inner, field))
        row[field.name] = Entries({cell(key, name, (), None): item for name, item in value.items()}) if key else value
    return row


def check_required(message):
    """`IsInitialized` passes over a map's values."""
    if any(field.is_required and not message.HasField(field.name) for field in message.DESCRIPTOR.fields):
        raise Refused("a required field that is missing")
    for field, _ in message.ListFields():
        members(message, field, lambda each, value: each.message_type and check_required(value))


def row_of(message):
    check_required(message)
    return struct_of(message)
