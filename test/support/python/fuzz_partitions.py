"""Random `partitionBy` settings, and the partition values that docs/types.md promises for a row."""

import struct
from base64 import b64decode
from datetime import datetime, timedelta
from functools import lru_cache

# Kolkata's offset has not changed since 1945.
ZONES = {"UTC": 0, "Asia/Kolkata": 330}
TIME_PARTS = ["year", "month", "day", "hour", "minute", "date"]


def sources_in(node, column, path=()):
    """The single values in a writer's `node`, as {path: the kind of their column}."""
    if node["type"] == "union":
        pairs = [pair for pair in zip(node["branches"], column["branches"]) if pair[0]["type"] != "null"]
        return sources_in(*pairs[0], path) if len(pairs) == 1 and pairs[0][0]["type"] != "record" else {}
    if node["type"] == "record":
        columns = dict(column["fields"])
        found = [sources_in(field, columns[name], (*path, name)) for name, field in node["fields"] if name in columns]
        return {path: kind for each in found for path, kind in each.items()}
    kind = column.get("logicalType", column["type"])
    kinds = {"int": "long", "enum": "string", "uuid": "string", "fixed": "bytes"}
    kinds |= {"timestamp-millis": "timestamp", "timestamp-micros": "timestamp"}
    kind = kinds.get(kind, kind)
    return {".".join(path): kind} if path and kind in ("boolean", "long", "string", "bytes", "date", "timestamp") else {}


def random_partitioning(rng, sources, has_few_events):
    """Only the first column may have hundreds of values, since their numbers multiply."""
    specs = []
    for at in range(rng.choice([1, 1, 2])):
        source = rng.choice(list(sources))
        spec = {"type": "hash", "buckets": rng.choice([1, 3, 16, 200, 600] if at == 0 else [2, 3])}
        if sources[source] in ("date", "timestamp") and rng.random() < 0.7:
            part = rng.choice(TIME_PARTS if has_few_events else ["month", "hour"])
            spec = {"type": part, "timeZone": rng.choice(list(ZONES)) if source == "_timestamp" else "UTC"}
        elif has_few_events and source != "_offset" and sources[source] != "timestamp" and rng.random() < 0.5:
            spec = {"type": "identity"}
        specs.append(spec | {"source": source, "name": f"part{at}"})
    return specs


@lru_cache(2**16)
def murmur3(data):
    def mix(word, factor, turn=0):
        word = word * factor & 0xFFFFFFFF
        return (word << turn | word >> 32 - turn) & 0xFFFFFFFF

    def scramble(word):
        return mix(mix(word, 0xCC9E2D51, 15), 0x1B873593)

    state, whole = 0, len(data) // 4 * 4
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        state = (mix(state ^ scramble(word), 1, 13) * 5 + 0xE6546B64) & 0xFFFFFFFF
    state ^= scramble(int.from_bytes(data[whole:], "little")) ^ len(data)
    state = mix(state ^ state >> 16, 0x85EBCA6B)
    state = mix(state ^ state >> 13, 0xC2B2AE35)
    return state ^ state >> 16


def partition_value(spec, kind, row):
    value = row
    for name in spec["source"].split("."):
        value = value and value[name]
    if value is None:
        return None
    if kind == "timestamp":
        value = value.partition("+")[0]
    value = value.encode() if kind == "string" else b64decode(value) if kind == "bytes" else int(value)
    if spec["type"] == "hash":
        return str((murmur3(value if isinstance(value, bytes) else struct.pack("<q", value)) & 0x7FFFFFFF) % spec["buckets"])
    if isinstance(value, bytes):
        return (value.decode() if kind == "string" else value.hex()) or None
    if kind in ("boolean", "long"):
        return str(value if kind == "long" else value == 1).lower()
    try:
        since = timedelta(days=value) if kind == "date" else timedelta(microseconds=value)
        time = datetime(1970, 1, 1) + since + timedelta(minutes=ZONES[spec.get("timeZone", "UTC")])
    except OverflowError:
        return None
    return time.date().isoformat() if spec["type"] in ("date", "identity") else str(getattr(time, spec["type"]))
