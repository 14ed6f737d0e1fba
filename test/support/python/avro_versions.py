"""Other versions of a random schema, whose events can share its table."""

import math
from copy import deepcopy

from avro_model import DIGITS, NUMBERS
from avro_random import PRIMITIVES, branch_name, random_schema, random_value


def parts(schema):
    """Every type that the schema spells out as an object."""
    if isinstance(schema, list):
        for branch in schema:
            yield from parts(branch)
    elif isinstance(schema, dict):
        yield schema
        inner = [field["type"] for field in schema.get("fields", [])]
        yield from parts([*inner, schema.get("items"), schema.get("values")])


def records(schema):
    return [part for part in parts(schema) if part.get("fields")]


def with_fewer_fields(rng, schema):
    """Each record keeps its first field, as one without any has another kind of column."""
    schema = deepcopy(schema)
    for record in records(schema):
        record["fields"][1:] = [field for field in record["fields"][1:] if rng.random() < 0.75]
    return schema


def with_unknown_fields(rng, schema):
    schema = deepcopy(schema)
    for at, record in enumerate(records(schema)):
        if at == 0 or rng.random() < 0.3:
            kind = rng.choice([rng.choice(PRIMITIVES), *[random_schema(rng, True, f"x{at}")] * 3])
            record["fields"].insert(rng.randint(0, len(record["fields"])), {"name": f"x{at}", "type": kind})
    return schema


def with_other_types(rng, schema, pinned):
    """Changes the order of fields, and some types to ones whose values may fit the same column."""

    def changed(part, may_rename=True):
        if isinstance(part, list):
            return [changed(branch, len([each for each in part if each != "null"]) == 1) for branch in part]
        if isinstance(part, str):
            if not may_rename or rng.random() < 0.5:
                return part
            if part in NUMBERS:
                return rng.choice(NUMBERS[: NUMBERS.index(part) + 1] if pinned else NUMBERS)
            return {"string": "bytes", "bytes": "string"}.get(part, part)
        part, logical = dict(part), part.get("logicalType", "")
        if "fields" in part:
            fields = [{"name": field["name"], "type": changed(field["type"])} for field in part["fields"]]
            part["fields"] = rng.sample(fields, len(fields))
        for key in part.keys() & {"items", "values"}:
            part[key] = changed(part[key])
        if "symbols" in part:
            part["symbols"] = rng.sample([*part["symbols"], "OTHER"], len(part["symbols"]) + 1)
        if "timestamp-" in logical and rng.random() < 0.5:
            part["logicalType"] = f"{logical.rpartition('-')[0]}-{rng.choice(list(DIGITS))}"
        if logical == "decimal" and part["precision"] <= 38 and not pinned and rng.random() < 0.5:
            part["scale"] = min(part["precision"], max(0, part["scale"] + rng.choice([-9, -1, 1, 2])))
        return part

    return changed(schema)


def random_default(rng, node):
    """As a value, and as a schema writes it."""
    match node["type"]:
        case "union":
            value, written = random_default(rng, node["branches"][0])
            return (branch_name(node["branches"][0]), value), written
        case "record" | "map":
            fields = node["fields"] if "fields" in node else [(key, node["items"]) for key in "aé"[: rng.randint(0, 2)]]
            pairs = {name: random_default(rng, field) for name, field in fields}
            return tuple({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
        case "array":
            pairs = [random_default(rng, node["items"]) for _ in range(rng.randint(0, 2))]
            return tuple([pair[side] for pair in pairs] for side in (0, 1))
    value = random_value(rng, node)
    if isinstance(value, float) and not math.isfinite(value):
        value = 0.5
    return value, value.decode("latin1") if isinstance(value, bytes) else value


def as_pinned(rng, schema, names, ignores):
    """Gives defaults to nearly all fields and half of the enums: in a copy of the schema, and in its linked `names`."""
    schema = deepcopy(schema)
    for part in parts(schema):
        node = names.get(part.get("name"))
        if "symbols" in part and rng.random() < 0.5:
            part["default"] = node["default"] = rng.choice(part["symbols"])
        if "fields" in part:
            node.update(defaults={}, ignores=ignores)
            for field, (name, inner) in zip(part["fields"], node["fields"]):
                if rng.random() < 0.97:
                    node["defaults"][name], field["default"] = random_default(rng, inner)
    return schema
