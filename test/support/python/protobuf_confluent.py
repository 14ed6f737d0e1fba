"""Events from Confluent's own serializer, and whether a table holds what Python's protobuf reads from them."""

from random import Random

from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.message_factory import GetMessageClass
from protobuf_oracle import row_of
from protobuf_random import fill
from protoc import compiled
from readers import joining_nanos, lossless_rows, read

FILES = {
    "shop/line.proto": """syntax = "proto3"; package shop;
        message Line { string sku = 1; uint32 count = 2; repeated double weights = 3; State state = 4; }
        enum State { NEW = 0; PAID = 1; }""",
    "shop/order.proto": """syntax = "proto3"; package shop;
        import "shop/line.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
        message Key { sint64 id = 1; }
        message Events {
          message Cancelled { string why = 1; }
          message Order {
            string id = 1; repeated Line lines = 2; map<string, int64> tags = 3; google.protobuf.Timestamp at = 4;
            google.protobuf.StringValue note = 5; optional fixed64 big = 6; oneof paid { bytes token = 7; bool cash = 8; }
          }
        }""",
}


def messages(count):
    pool, rng = compiled(FILES), Random(1)
    kinds = [GetMessageClass(pool.FindMessageTypeByName(name)) for name in ["shop.Key", "shop.Events.Order"]]
    return kinds, [[fill(rng, kind()) for kind in kinds] for _ in range(count)]


def serialized(url, topic, count, place):
    """Keys, values and headers in hex. `place` is that of the schema's id: prefix or header."""
    client, (kinds, pairs) = sr.SchemaRegistryClient({"url": url}), messages(count)
    config = {"subject.name.strategy.type": "TOPIC", "schema.id.serializer": getattr(sr, f"{place}_schema_id_serializer")}
    serializers = [ProtobufSerializer(kind, client, config) for kind in kinds]
    for pair in pairs:
        headers = []
        parts = zip(serializers, pair, [MessageField.KEY, MessageField.VALUE])
        key, value = (write(each, SerializationContext(topic, part, headers)).hex() for write, each, part in parts)
        yield key, value, [[name, content.hex()] for name, content in headers]


def differences(path, count):
    rows = sorted(joining_nanos(lossless_rows(read(path))), key=lambda row: int(row["_offset"]))
    for row, (key, value) in zip(rows, messages(count)[1], strict=True):
        got = {name: cell for name, cell in row.items() if not name.startswith("_")}
        if row_of(value) != got or row_of(key) != row["_key"]:
            yield f"{row} is not {row_of(key)}, {row_of(value)}"
