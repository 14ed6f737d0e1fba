"""Reads committed events with librdkafka, and decodes them with fastavro, protobuf and json."""

import json
from base64 import b64encode
from functools import cache
from io import BytesIO

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from google.protobuf.message_factory import GetMessageClass
from protoc import compiled
from serve import serve

UNDECODABLE = ("broken", "purged", "dropped")


@cache
def decoder(format, name, text):
    if format == "avro":
        schema = fastavro.parse_schema(json.loads(text))
        return lambda body: fastavro.schemaless_reader(BytesIO(body), schema)
    if format == "json":
        return json.loads
    message_class = GetMessageClass(compiled({"event.proto": text}).FindMessageTypeByName(name))

    def decode(body):
        message = message_class.FromString(body[1:])
        return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields} | {"tags": [*message.tags]}

    return decode


def content(key, value, schemas):
    if value is None:
        return {"fields": {}}
    if key.startswith(UNDECODABLE):
        return {"value": b64encode(value).decode()}
    schema = schemas[str(int.from_bytes(value[1:5], "big"))]
    body = value[5:-2] if key.startswith("padded") else value[5:]
    return {"record": schema["name"], "fields": decoder(**schema)(body)}


def events(brokers, topic, partitions, schemas, since):
    settings = {"group.id": "verify", "isolation.level": "read_committed", "enable.partition.eof": True, "log_level": 0}
    consumer = Consumer(settings | {"bootstrap.servers": ",".join(brokers), "enable.auto.commit": False})
    try:
        unread = set(range(partitions))
        consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unread])
        while unread:
            message = consumer.poll(60)
            if message is None:
                raise TimeoutError("Kafka does not answer")
            if message.error() and message.error().code() != KafkaError._PARTITION_EOF:
                raise RuntimeError(message.error())
            if message.error():
                unread.discard(message.partition())
            elif (timestamp := message.timestamp()[1]) >= since:
                key = message.key().decode()
                place = {"topic": topic, "partition": message.partition(), "offset": message.offset()}
                yield place | {"timestamp": timestamp, "key": key} | content(key, message.value(), schemas)
    finally:
        consumer.close()


serve(events)
