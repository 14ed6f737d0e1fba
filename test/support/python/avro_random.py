"""Random Avro schemas and values. A union's value is (branch name, value), as fastavro takes it."""

import struct
from io import BytesIO

import fastavro

PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "string", "bytes"]
TIMES = {"date": "int", "time-millis": "int", "time-micros": "long"} | {
    f"{local}timestamp-{unit}": "long" for local in ("", "local-") for unit in ("millis", "micros", "nanos")
}
TEXTS = ["", "a", "abc", "abcd", "é", "日本語", "😀", "\0", '"\\', "\ufeff", "\U0010ffff", "__proto__", "x" * 300, "é" * 70]
REALS = [0.0, -0.0, 1.5, float("nan"), float("inf"), float("-inf"), 2.0**-149, 2.0**100]


def linked(schema, names=None, namespace=""):
    """The schema as objects with full names, in which a reference is the type itself."""
    names = {} if names is None else names
    if isinstance(schema, list):
        return {"type": "union", "branches": [linked(branch, names, namespace) for branch in schema]}
    if isinstance(schema, str):
        return {"type": schema} if schema in PRIMITIVES else names.get(f"{namespace}.{schema}") or names[schema]
    node, kind = dict(schema), schema["type"]
    if kind in ("record", "enum", "fixed"):
        namespace = schema.get("namespace", namespace)
        node["name"] = schema["name"] if "." in schema["name"] or not namespace else f"{namespace}.{schema['name']}"
        names[node["name"]] = node
    if kind == "record":
        inner = node["name"].rpartition(".")[0]
        node["fields"] = [(field["name"], linked(field["type"], names, inner)) for field in schema["fields"]]
    elif kind in ("array", "map"):
        node["items"] = linked(schema["items" if kind == "array" else "values"], names, namespace)
    elif kind not in ["enum", "fixed", *PRIMITIVES]:
        return linked(kind, names, namespace)
    return node


def branch_name(node):
    return node["name"] if node["type"] in ("record", "enum", "fixed") else node["type"]


def random_schema(rng, narrow=False, namespace="n"):
    """A narrow schema is a record of one field."""
    defined = []

    def named(kind, **more):
        defined.append(f"{namespace}.T{len(defined)}")
        return {"type": kind, "name": defined[-1], **more}

    def record(depth, parents, count):
        schema = named("record")
        inside = [*parents, schema["name"]]
        return schema | {"fields": [{"name": f"f{at}", "type": any_type(depth + 1, inside)} for at in range(count)]}

    def decimal():
        precision = rng.choice([1, 9, 10, 18, 19, 38, 39, 64])
        base = named("fixed", size=precision // 2 + 1) if rng.random() < 0.4 else {"type": "bytes"}
        return base | {"logicalType": "decimal", "precision": precision, "scale": rng.randint(0, precision)}

    def union(depth, parents):
        branches = rng.sample(PRIMITIVES, rng.randint(0, 3))
        for _ in range(rng.randint(1, 2)):
            branch = single(depth, parents)
            kinds = [each if isinstance(each, str) else branch_name(each) for each in [*branches, branch]]
            if kinds[-1] not in kinds[:-1]:
                branches.append(branch)
        return rng.sample(branches, len(branches))

    def single(depth, parents):
        time = rng.choice(list(TIMES))
        makers = [
            *[lambda: rng.choice(PRIMITIVES)] * 4,
            *[lambda: {"type": TIMES[time], "logicalType": time}, decimal] * 2,
            lambda: named("enum", symbols=[f"S{at}" for at in range(rng.choice([1, 3, 70]))]),
            lambda: named("fixed", size=rng.choice([1, 3, 16])),
            lambda: named("fixed", size=12, logicalType="duration"),
            lambda: named("fixed", size=16, logicalType="uuid"),
        ]
        nested = [
            lambda: record(depth, parents, rng.randint(0, 4)),
            lambda: {"type": "array", "items": any_type(depth + 1, parents)},
            lambda: {"type": "map", "values": any_type(depth + 1, parents)},
        ]
        return rng.choice(makers + nested * max(0, 4 - depth))()

    def any_type(depth, parents):
        roll = rng.random()
        if roll < 0.05 and parents:
            return ["null", rng.choice(parents)]
        if roll < 0.2:
            return union(depth, parents)
        branch = single(depth, parents)
        return rng.sample(["null", branch], 2) if roll < 0.45 and branch != "null" else branch

    if narrow:
        return record(0, [], 1)
    return record(0, [], rng.randint(1, 12)) if rng.random() < 0.85 else any_type(0, [])


def random_integer(rng, limit):
    """From -limit to limit - 1, of any length."""
    if rng.random() < 0.2:
        return rng.choice([0, -1, limit - 1, -limit])
    return rng.choice([1, -1]) * (rng.getrandbits(rng.randint(1, limit.bit_length())) % limit)


def random_text(rng):
    return rng.choice(TEXTS) + rng.choice(["", str(rng.getrandbits(40))])


def random_value(rng, node, depth=0, text=random_text):
    kind, logical = node["type"], node.get("logicalType")
    if kind == "union":
        ends = [branch for branch in node["branches"] if branch["type"] == "null" and depth > 5]
        branch = rng.choice(ends or node["branches"])
        return (branch_name(branch), random_value(rng, branch, depth, text))
    if kind == "record":
        return {name: random_value(rng, field, depth + 1, text) for name, field in node["fields"]}
    if kind in ("array", "map"):
        count = rng.choice([0, 1, 2, 4]) * (depth < 6)
        items = [random_value(rng, node["items"], depth + 1, text) for _ in range(count)]
        return items if kind == "array" else dict(zip(rng.sample(TEXTS, len(items)), items))
    if logical == "decimal":
        limit = 10 ** node["precision"] - 1
        unscaled = random_integer(rng, limit)
        return unscaled.to_bytes(node.get("size") or unscaled.bit_length() // 8 + rng.randint(1, 2), "big", signed=True)
    if kind in ("int", "long"):
        in_micros = 1000 if (logical or "").endswith("timestamp-millis") else 1
        return random_integer(rng, 2**31 if kind == "int" else 2**63 // in_micros)
    if kind in ("float", "double"):
        code = "<" + kind[0]
        return rng.choice(REALS) if rng.random() < 0.3 else struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0]
    if kind == "string":
        return text(rng)
    if kind in ("bytes", "fixed"):
        return rng.randbytes(node.get("size", rng.choice([0, 1, 5, 40])))
    if kind == "enum":
        return rng.choice(node["symbols"])
    return rng.random() < 0.5 if kind == "boolean" else None


def for_fastavro(schema):
    """Without logical types, since Python's dates and decimals cannot hold every value."""

    def plain(part):
        if isinstance(part, dict):
            return {key: plain(value) for key, value in part.items() if key not in ("logicalType", "default")}
        return [plain(each) for each in part] if isinstance(part, list) else part

    return fastavro.parse_schema(plain(schema))


def encoder(schema):
    parsed = for_fastavro(schema)

    def encode(value):
        out = BytesIO()
        fastavro.schemaless_writer(out, parsed, value)
        return out.getvalue()

    return encode


def mutated(rng, body):
    at = rng.randint(0, len(body))
    head, tail = body[:at], body[at:]
    byte = bytes([rng.choice([0, 1, 2, 0x7F, 0x80, 0xFF, rng.getrandbits(8)])])
    return rng.choice([head, body + byte, head + byte + tail, head + tail[1:], *[head + byte + tail[1:]] * 4])
