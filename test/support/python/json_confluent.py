"""Events from Confluent's own serializer, and whether a table holds what Python's json reads from them."""

import json
from random import Random

from avro_random import random_text
from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from json_oracle import Judge, parsed
from json_random import Speller
from readers import lossless_rows, read

COUNT = 200
DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}
LINE = DRAFT | {
    "type": "object",
    "properties": {"sku": {"type": ["string", "null"]}, "weights": {"type": ["array", "null"], "items": {"type": ["number", "null"]}}},
}
ORDER = DRAFT | {
    "title": "Order",
    "type": "object",
    "properties": {
        "id": {"type": ["integer", "null"]},
        "lines": {"type": ["array", "null"], "items": {"oneOf": [{"type": "null"}, {"$ref": "line.json"}]}},
        "tags": {"type": ["object", "null"], "additionalProperties": {"type": ["string", "null"]}},
        "extra": {},
    },
}
KEY = DRAFT | {"title": "Key", "type": "object", "properties": {"id": {"type": "integer"}}}
LINES = ("array", ("object", {"sku": "string", "weights": ("array", "double")}))
# With keys that the schema lacks.
VALUES = ("object", {"id": "long", "lines": LINES, "tags": ("map", "string"), "extra": "any", "paid": "boolean", "é": "long"})


def serialized(url, topic, place):
    """Keys, values and headers in hex. `place` is that of the schema's id: prefix or header."""
    client, speller = sr.SchemaRegistryClient({"url": url}), Speller(Random(1), random_text)
    speller.gaps = 0.2
    client.register_schema(f"{topic}-line", sr.Schema(json.dumps(LINE), "JSON"))
    order = sr.Schema(json.dumps(ORDER), "JSON", [sr.SchemaReference("line.json", f"{topic}-line", 1)])
    config = {"subject.name.strategy.type": "TOPIC", "schema.id.serializer": getattr(sr, f"{place}_schema_id_serializer")}
    serializers = [JSONSerializer(schema, client, conf=config) for schema in [json.dumps(KEY), order]]
    for at in range(COUNT):
        headers = []
        parts = zip(serializers, [{"id": 2**63 - 1 - at}, json.loads(speller.value(VALUES))], [MessageField.KEY, MessageField.VALUE])
        key, value = (write(each, SerializationContext(topic, part, headers)).hex() for write, each, part in parts)
        yield key, value, [[name, content.hex()] for name, content in headers]


def check(path, schema, pairs):
    rows = sorted(lossless_rows(read(path)), key=lambda row: int(row["_offset"]))
    fields = [field for field in schema["fields"] if field["name"] == "_key" or not field["name"].startswith("_")]
    for row, pair in zip(rows, pairs, strict=True):
        key, value = (parsed(data[5:] if data[0] == 0 else data) for data in map(bytes.fromhex, pair))
        Judge({}.get).check_object(value | {"_key": key}, fields, "", row)
