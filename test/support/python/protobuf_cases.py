"""A seed's Protobuf schema, its events, and what each must become."""

from base64 import b64encode
from functools import partial

from fuzz_cases import KEY_ID, START, Case, Event, framed
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from protobuf_oracle import Refused, row_of
from protobuf_random import fill, random_file
from protobuf_wire import I32, I64, LEN, START as GROUP, VARINT, Unjudged, check_strictly, rewritten, written
from protoc import compiled

ANY_CAUSE = {"MALFORMED_BODY", "SCHEMA_MISMATCH", "LIMIT_EXCEEDED"}
ADDED = ["_topic", "_partition", "_offset", "_epoch", "_timestamp", "_key", "_schema_id", "_tombstone"]
FIRST_MESSAGE = b"\0"


class Writer:
    def __init__(self, rng, id, stricter):
        self.rng, self.id, self.stricter, self.text = rng, id, stricter, random_file(rng)
        self.kind = compiled({"shop.proto": self.text}).FindMessageTypeByName("shop.M0")
        self.new = GetMessageClass(self.kind)
        text = b64encode(self.kind.file.serialized_pb).decode() if rng.random() < 0.3 else self.text
        self.registered = {"format": "protobuf", "text": text, "references": []}

    def unknown_fields(self, kind):
        rng, is_plain = self.rng, not kind.GetOptions().map_entry and kind.file.package == "shop"
        values = [(VARINT, 300), (I64, b"12345678"), (I32, b"1234"), (LEN, b"\xff" * 3), (GROUP, written(1, VARINT, 1))]
        count = rng.choice([0, 0, 1, 3]) if is_plain or rng.random() < 0.05 else 0
        return [written(rng.choice([90, 3000]), *rng.choice(values)) for _ in range(count)]

    def body(self, rate):
        rng = self.rng
        data, form = fill(rng, self.new()).SerializeToString(), rng.random()
        if form < 0.1:
            data += fill(rng, self.new()).SerializeToString()
        elif form < 0.5:
            data = rewritten(rng, self.kind, data, self.unknown_fields if form < 0.2 else lambda kind: [])
        while rng.random() < rate:
            data = mutated(rng, data)
        return data

    def outcome(self, data):
        """Its columns; or the codes that its letter may have; or None if Python cannot say."""
        try:
            message = self.new.FromString(data)
            check_strictly(self.kind, data)
            return row_of(message)
        except DecodeError:
            return ANY_CAUSE
        except Refused as reason:
            self.stricter[str(reason)] += 1
            return ANY_CAUSE
        except Unjudged:
            return None


def mutated(rng, data):
    at = rng.randint(0, len(data))
    inserted = [b"", rng.randbytes(1), rng.randbytes(3), b"\xff" * rng.choice([1, 5, 9, 10]), b"\x80", b"\0"]
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    return rng.choice(
        [data[:at], data[:at] + rng.choice(inserted) + data[at + rng.randrange(2) :], data[:at] + data[rng.randint(0, at) :]]
        + [data[:at] + flipped + data[at + 1 :]] * 3
    )


def as_landed(fields, key, got):
    """What `got` must be. The added columns are the same for every format, and Avro's cases judge them."""
    if fields is None or key is None:
        return got if isinstance(got, dict) else ANY_CAUSE
    if not isinstance(got, dict):
        return dict(fields)
    row = {name: got[name] for name in ADDED if name in got} | fields | key
    return {name: value for name, value in row.items() if name in got or value is not None}


def protobuf_case(seed, most=400):
    case = Case(seed)
    rng = case.rng
    writer = Writer(rng, 1, case.stricter)
    case.writers, rate = [writer], rng.choice([0, 0.3, 0.5])
    case.settings["sliceSize"] = rng.choice([7, 500])
    if rng.random() < 0.15:
        case.dataset["key"], case.key_writer = "decoded", Writer(rng, KEY_ID, case.stricter)
    size = 0
    while len(case.events) < most and size < 300 * most:
        body, key, key_cell = writer.body(rate), None, {}
        if case.key_writer:
            key = case.key_writer.body(rate / 4)
            key_cell, key = case.key_writer.outcome(key), framed(KEY_ID, FIRST_MESSAGE + key)
            key_cell = {"_key": key_cell} if isinstance(key_cell, dict) else key_cell
        fields = writer.outcome(body)
        wanted = ANY_CAUSE if ANY_CAUSE in (fields, key_cell) else partial(as_landed, fields, key_cell)
        case.events.append(Event(writer, key, framed(1, FIRST_MESSAGE + body), [], START, wanted))
        size += len(body) + len(key or b"")
    case.order = [*range(len(case.events)), *rng.choices(range(len(case.events)), k=len(case.events))]
    return case
