"""A seed's dataset, its events, and what each must become."""

import struct
from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import groupby, product
from pathlib import Path
from random import Random

import fastavro
from avro_model import Costly, Refused, decode_strictly
from avro_mutations import BAD_UTF8, GOOD_UTF8, PLACES, filler, mutation, odd_text, sized, varint
from avro_oracle import Writer
from avro_random import linked, random_schema, random_text, random_value
from avro_versions import as_pinned, with_fewer_fields, with_other_types, with_unknown_fields
from containers import BLOCK_WRITERS
from fuzz_partitions import random_partitioning, sources_in

START = 1_750_000_000_000
KEY_ID = 99
SKIPPED = None


@dataclass(slots=True)
class Event:
    writer: Writer
    key: bytes | None
    value: bytes | None
    headers: list
    timestamp: int | None
    # The row's columns but for its position; or the set of codes that its letter may have; or SKIPPED.
    wanted: dict | set | None = None


def framed(id, body):
    return struct.pack(">bi", 0, id) + body


def text_or_codes(content):
    try:
        return content.decode()
    except UnicodeDecodeError:
        return {"MALFORMED_BODY"}


def encoded(content):
    return None if content is None else b64encode(content).decode()


def schema_of(rng, **options):
    """Never top-level bytes, which a registry frames in another way."""
    schema = random_schema(rng, **options)
    return schema_of(rng, **options) if linked(schema)["type"] == "bytes" else schema


def text_maker(rng):
    """Texts that suit a dictionary, ones that do not, and long ones."""
    few = [random_text(rng) for _ in range(rng.choice([1, 3, 40]))]
    stem = "a" * rng.choice([0, 8, 15, 16, 31, 64])
    return rng.choice(
        [
            random_text,
            random_text,
            lambda rng: rng.choice(few),
            # Alike in all but one byte, at one end or the other.
            lambda rng: "".join(rng.sample([stem, rng.choice("\0ab")], 2)) + "\0" * rng.randrange(3),
            lambda rng: filler(rng.randrange(70 if rng.random() < 0.9 else 3000), rng.choice("aé日😀")).decode(),
        ]
    )


class Case:
    """
    Judging an event costs far more than landing it, so each of `events` may be sent many times: `order` has their
    indexes, by offset. Container files are `parts` of that order.
    """

    def __init__(self, seed):
        self.rng, self.stricter = Random(seed), Counter()
        self.dataset = {"key": "bytes", "headers": False, "tombstones": "row", "partitionBy": []}
        self.pinned = self.key_writer = None
        self.sources, self.events, self.order, self.parts = {}, [], [], []
        self.writers, self.fields = [], []
        # Those that the table has in the end, once it has landed.
        self.columns = []
        self.rate, self.text = 0, random_text
        self.settings = {"bufferMemory": "256MiB", "sliceSize": 500}

    def follow(self, schemas, column=None):
        column = column and linked(column)
        self.writers = [Writer(id, schema, self.stricter, column) for id, schema in enumerate(schemas, 1)]

    def choose_writers(self, evolves, pins):
        rng = self.rng
        schema = schema_of(rng)
        evolves = evolves and linked(schema)["type"] == "record" and schema["fields"]
        if pins:
            names, ignores = {}, rng.random() < 0.8
            column = linked(schema, names)
            self.pinned = as_pinned(rng, schema, names, ignores)
            self.dataset["unknownFields"] = "ignore" if ignores else "fail"
            changes = [with_fewer_fields, partial(with_other_types, pinned=True), with_unknown_fields]
            schemas = [schema] * (rng.randint(2, 5) if evolves else 1)
            for at, change in product(range(1, len(schemas)), changes):
                schemas[at] = change(rng, schemas[at]) if rng.random() < 0.6 else schemas[at]
            self.writers = [Writer(id, each, self.stricter, column, True) for id, each in enumerate(schemas, 1)]
        elif evolves:
            # The columns are those of `schema`, which is therefore seen before the versions with other types.
            schemas = [schema]
            for _ in range(rng.randint(1, 3)):
                schemas.insert(0, with_fewer_fields(rng, schemas[0]))
            self.follow([*schemas, *(with_other_types(rng, schema, False) for _ in range(rng.randint(0, 2)))], schema)
        else:
            self.follow([schema])

    def choose_settings(self, has_few_events, is_file):
        rng, first = self.rng, self.writers[0]
        key = rng.choice(["bytes", "string", "none"] + ["avro"] * (not is_file))
        self.key_writer = Writer(KEY_ID, schema_of(rng, narrow=rng.random() < 0.7), self.stricter) if key == "avro" else None
        self.sources = sources_in(first.node, first.column or first.node) | {"_offset": "long", "_timestamp": "timestamp"}
        self.sources |= {"_key": key} if key in ("bytes", "string") else {}
        self.dataset |= {
            "key": key,
            "headers": rng.random() < 0.4,
            "tombstones": rng.choice(["row", "row", "skip"]),
            "compression": rng.choice(["snappy", "snappy", "zstd", "gzip", "none"]),
            "partitionBy": random_partitioning(rng, self.sources, has_few_events) if rng.random() < 0.45 else [],
        }
        self.settings = {"bufferMemory": rng.choice(["16MiB", "256MiB"]), "sliceSize": rng.choice([7, 100, 1000, 20000])}

    def body(self, writer, rate):
        rng = self.rng
        fresh = lambda: writer.encode(random_value(rng, writer.node, text=self.text))
        body = fresh()
        if rng.random() < rate:
            for _ in range(rng.choice([1, 1, 1, 2, 3])):
                body = mutation(rng, writer.node, body, fresh() if rng.random() < 0.3 else body)
        return body

    def random_event(self, writer, rate):
        """With a rate of 0 it is good, and has a value and a key."""
        rng = self.rng
        text = lambda: odd_text(rng) if rng.random() < rate / 10 else self.text(rng).encode()
        is_absent = lambda: rate > 0 and rng.random() < 0.05
        value = None if is_absent() else framed(writer.id, self.body(writer, rate))
        if value and rng.random() < rate / 50:
            value = rng.choice([value[: rng.randrange(5)], framed(1000, value[5:]), b"\2" + value[1:]])
        key = framed(KEY_ID, self.body(self.key_writer, rate / 5)) if self.key_writer else text()
        headers = [(text(), None if is_absent() else text()) for _ in range(rng.choice([0, 0, 1, 3]))]
        timestamp = None if is_absent() else START + rng.randrange(10**9)
        return Event(writer, None if is_absent() else key, value, headers, timestamp)

    def judge(self, event):
        writer, key, value, dataset = event.writer, event.key, event.value, self.dataset
        if value is None and dataset["tombstones"] == "skip":
            return SKIPPED
        if value is None:
            parts = [dict.fromkeys(self.fields)]
        elif value[:5] == framed(writer.id, b""):
            parts = [writer.judge(value[5:])]
        else:
            parts = [{"MISSING_SCHEMA", "MALFORMED_BODY"}]
        added = {
            "_timestamp": event.timestamp and str(event.timestamp * 1000),
            "_schema_id": value and str(writer.id),
            "_tombstone": value is None,
        }
        if dataset["key"] != "none":
            added["_key"] = text_or_codes(key) if key is not None and dataset["key"] == "string" else encoded(key)
        if key and self.key_writer:
            parts.append(self.key_writer.judge(key[5:], "_key"))
        names = [text_or_codes(name) for name, _ in event.headers] * dataset["headers"]
        if dataset["headers"]:
            added["_headers"] = [{"key": name, "value": encoded(each[1])} for name, each in zip(names, event.headers)]
        codes = [part for part in [*parts, added.get("_key"), *names] if isinstance(part, set)]
        return set().union(*codes) if codes else added | {name: cell for part in parts for name, cell in part.items()}

    def add(self, event):
        """Returns the event's index, or None if it has too many items to be worth the time."""
        try:
            event.wanted = self.judge(event)
        except (Costly, RecursionError):
            return None
        self.events.append(event)
        return len(self.events) - 1

    def fill(self, distinct, total, is_file):
        """Each writer joins in with a good event, while the earlier ones go on. A file has only one."""
        rng, known, share = self.rng, [], len(self.writers)
        column = self.writers[0].column or self.writers[0].node
        self.fields = [name for name, _ in column["fields"]] if column["type"] == "record" else ["value"]

        def add_new(writer, rate):
            while True:
                event = self.random_event(writer, rate)
                if is_file:
                    event = Event(writer, None, framed(writer.id, self.body(writer, rate)), [], None)
                if (index := self.add(event)) is not None:
                    return index

        for at, writer in enumerate(self.writers):
            writers = [writer] if is_file else self.writers[: at + 1]
            known = [] if is_file else known
            new = [add_new(writer, 0), *(add_new(rng.choice(writers), self.rate) for _ in range(distinct // share))]
            known += new
            # Letters cost much, and must not keep the buffers from filling.
            weights = [min(1, distinct / total) if isinstance(self.events[i].wanted, set) else 1 for i in known]
            run = rng.choice([1, 1, 1, 8, 600])
            picked = rng.choices(known, weights, k=(total - distinct) // share * 2 // (run + 1))
            again = [[index] * (rng.randint(1, run) if run > 1 else 1) for index in picked]
            runs = again + [[index] for index in new[1:]]
            rng.shuffle(runs)
            part = [new[0], *(index for each in runs for index in each)]
            self.order += part
            self.parts += [part] * is_file

    def container(self, part, path):
        """A record whose end cannot be found has a block to itself, since all of such a block is one letter."""
        rng, writer = self.rng, self.events[part[0]].writer

        def is_whole(index):
            try:
                if isinstance(self.events[index].wanted, set):
                    decode_strictly(writer.node, self.events[index].value[5:], lambda _: True, patience=0)
                return True
            except (Refused, Costly, RecursionError):
                return False

        codec, sync, out = rng.choice(["null", "deflate", "snappy", "zstandard"]), rng.randbytes(16), BytesIO()
        out.write(b"Obj\1")
        metadata = {"avro.schema": writer.text.encode(), "avro.codec": codec.encode()}
        fastavro.schemaless_writer(out, {"type": "map", "values": "bytes"}, metadata)
        out.write(sync)
        for whole, group in groupby(part, is_whole):
            indexes, size = list(group), rng.choice([3, 100, 5000]) if whole else 1
            for block in (indexes[at : at + size] for at in range(0, len(indexes), size)):
                out.write(varint(len(block)))
                BLOCK_WRITERS[codec](out, b"".join(self.events[index].value[5:] for index in block), None)
                out.write(sync)
        Path(path).write_bytes(out.getvalue())
        return str(path)


def plain_case(seed, distinct=150):
    """One schema, followed or pinned, and half of its events mutated."""
    case = Case(seed)
    case.choose_writers(evolves=False, pins=seed % 3 == 0)
    case.rate, case.text = 0.5, text_maker(case.rng)
    case.fill(distinct, distinct, False)
    return case


def mixed_case(seed, most=60_000):
    case = Case(seed)
    rng = case.rng
    is_file, distinct = rng.random() < 0.15, min(most, rng.choice([30, 300, 300, 1500]))
    total = max(distinct, min(most, rng.choice([0, 0, 0, 0, 3000, 3000, 3000, 15_000, 60_000])))
    case.choose_writers(evolves=rng.random() < 0.6, pins=rng.random() < 0.45)
    case.choose_settings(distinct <= 300, is_file)
    case.rate, case.text = rng.choice([0.002, 0.05, 0.3, 0.3, 0.6, 0.9]), text_maker(rng)
    # More would only make thousands of files more, which take long to read.
    if any(spec.get("buckets", 0) > 200 for spec in case.dataset["partitionBy"]):
        total = min(total, 15_000)
    case.fill(distinct, total, is_file)
    if rng.random() < 0.3:
        case.dataset["batch"] = {"maxEvents": len(case.order) // rng.randint(2, 5) + 1}
    return case


def large_case(seed):
    """Over 65,536 different strings in a column: each several times or only once, short or long, in phases."""
    case = Case(seed)
    rng, made = case.rng, []
    stem, novelty = "s" * rng.choice([0, 0, 12, 30, 70]), rng.choices([0.1, 0.3, 0.5, 0.9, 1], k=3)

    def text(rng):
        if made and rng.random() > novelty[len(made) // 30_000 % 3]:
            return rng.choice(made)
        made.append(f"{stem}{len(made):x}")
        return made[-1]

    texts = {"type": "array", "items": rng.choice(["string", ["null", "string"]])}
    fields = {"before": random_schema(rng, True), "texts": texts, "last": "string", "after": "int"}
    case.follow([{"type": "record", "name": "Large", "fields": [{"name": n, "type": t} for n, t in fields.items()]}])
    case.choose_settings(False, False)
    case.fields, case.text = list(fields), text
    (writer,), rate, most = case.writers, rng.choice([0, 0.002, 0.05]), rng.choice([70_000, 100_000, 150_000])
    while len(made) < most:
        value = random_value(rng, writer.node, text=text) | {"after": len(case.events)}
        value["texts"] = [text(rng) for _ in range(rng.randrange(60))]
        if texts["items"] != "string":
            value["texts"] = [("string", each) for each in value["texts"]]
        body, event = writer.encode(value), case.random_event(writer, 0)
        if case.events and rng.random() < rate:
            body = mutation(rng, writer.node, body, body)
        event.value = framed(writer.id, body)
        case.add(event)
    case.order = list(range(len(case.events)))
    return case


def utf8_case(seed, places=PLACES):
    """Each sequence at each place, in each kind of text, between good events."""
    case = Case(seed)
    fields = {"a": "string", "b": {"type": "array", "items": "string"}, "c": {"type": "map", "values": "float"}}
    case.follow([{"type": "record", "name": "Texts", "fields": [{"name": n, "type": t} for n, t in fields.items()]}])
    case.dataset |= {"key": "string", "headers": True}
    rng, (writer,) = case.rng, case.writers

    def add(a=b"a", first=b"b", second=b"c", name=b"d", key=b"e", header=b"f"):
        # The float's bytes would complete a character that the map's key cuts off.
        body = sized(a) + b"\4" + sized(first) + sized(second) + b"\0\2" + sized(name) + b"\x82\x82\x82\2\0"
        case.add(Event(writer, key, framed(writer.id, body), [(header, b"\x82\x82\x82")], START))

    add()
    for sequence, place in product([*BAD_UTF8, *GOOD_UTF8], places):
        for site in ("a", rng.choice(["first", "second", "name", "key", "header"])):
            for tail in (0, rng.choice([1, 2, 17, 70])):
                add(**{site: filler(place, rng.choice("aaé😀")) + sequence + filler(tail)})
        add(a=b"%d" % len(case.events))
    # Halves of a character, which are whole again where a column's strings lie end to end.
    for character, place in product("é日😀", places):
        for cut in range(1, len(whole := character.encode())):
            head, tail = filler(place) + whole[:cut], whole[cut:]
            for event in ({}, {"first": head, "second": tail}, {}, {"a": head}, {"a": tail}):
                add(**event)
    case.order = list(range(len(case.events)))
    return case


def any_case(seed):
    return (large_case if seed % 40 == 0 else utf8_case if seed % 500 == 1 else mixed_case)(seed)
