"""What an event must become. The strict decoder says so, and fastavro must agree with it but for Sluice's own rules."""

import json
from io import BytesIO

import fastavro
from avro_model import INVALID, MISFIT, TOO_MANY, Refused, branch_of, cell, decode_strictly, row, takes_no_bytes
from avro_random import encoder, for_fastavro, linked

UNREADABLE = object()
PATIENCE = 2000


class Disagreement(Exception):
    pass


def untagged(node, value):
    """As fastavro gives it."""
    match node["type"]:
        case "union":
            return untagged(branch_of(node, value[0]), value[1])
        case "record":
            return {name: untagged(field, value[name]) for name, field in node["fields"]}
        case "array":
            return [untagged(node["items"], item) for item in value]
        case "map":
            return {key: untagged(node["items"], item) for key, item in value.items()}
    return value


def has_empty_items(node, parents=()):
    if node.get("name") in parents:
        return False
    inner = [*node.get("branches", []), *dict(node.get("fields", [])).values(), *filter(None, [node.get("items")])]
    inside = (*parents, node["name"]) if "name" in node else parents
    is_empty = node["type"] == "array" and takes_no_bytes(node["items"])
    return is_empty or any(has_empty_items(each, inside) for each in inner)


def unjudged_parts(node, column, parents=()):
    """Fields that are dropped, and strings that land as binary, are not checked for what they hold."""
    if node["type"] == "string" and column["type"] == "bytes":
        yield node
    elif node["type"] == "union":
        for pair in zip(node["branches"], column["branches"]):
            yield from unjudged_parts(*pair, parents)
    elif "items" in node:
        yield from unjudged_parts(node["items"], column["items"], parents)
    elif node["type"] == "record" and node["name"] not in parents:
        columns = dict(column["fields"])
        for name, field in node["fields"]:
            yield from unjudged_parts(field, columns[name], (*parents, node["name"])) if name in columns else [field]


class Writer:
    """A writer's schema, and the table that it writes to. `stricter` counts the rules that refuse what fastavro reads."""

    def __init__(self, id, schema, stricter, column=None, pinned=False):
        self.id, self.text, self.stricter = id, json.dumps(schema), stricter
        self.node, self.encode, self.parsed = linked(schema), encoder(schema), for_fastavro(schema)
        self.column, self.pinned = column, pinned
        self.unjudged = list(unjudged_parts(self.node, column or self.node))
        self.has_empty_items = has_empty_items(self.node)

    def by_fastavro(self, body):
        try:
            return fastavro.schemaless_reader(BytesIO(body), self.parsed)
        except Exception:
            return UNREADABLE

    def decode(self, body):
        try:
            value = decode_strictly(self.node, body, patience=PATIENCE)
        except Refused as refusal:
            (reason,) = refusal.args
            if reason == INVALID:
                if self.by_fastavro(body) is not UNREADABLE:
                    raise Disagreement(f"fastavro reads {body.hex()} of {self.text}, and no rule refuses it") from None
            # fastavro would read on, perhaps to a count of nulls that it fills the memory with.
            elif reason == TOO_MANY or (not self.has_empty_items and self.by_fastavro(body) is not UNREADABLE):
                self.stricter[reason] += 1
            if not self.unjudged:
                raise
            return decode_strictly(self.node, body, lambda node: id(node) in map(id, self.unjudged), patience=PATIENCE)
        # By their text, which tells 0.0 from -0.0 and takes NaN for NaN.
        if repr(untagged(self.node, value)) != repr(self.by_fastavro(body)):
            raise Disagreement(f"fastavro reads {body.hex()} of {self.text} otherwise than the strict decoder")
        return value

    def judge(self, body, name=None):
        """The body's columns, or its one column of that name; or else the set of codes that its letter may have."""
        try:
            value = self.decode(body)
        except Refused as refusal:
            # A letter names the first defect, which may be a misfit.
            may_misfit = self.column or "decimal" in self.text or "timestamp-millis" in self.text
            is_large = refusal.args == (TOO_MANY,)
            return {"MALFORMED_BODY", *["SCHEMA_MISMATCH"] * bool(may_misfit), *["LIMIT_EXCEEDED"] * is_large}
        try:
            return {name: cell(self.node, value, False, [])} if name else row(self.node, value, self.pinned, self.column)
        except Refused as refusal:
            self.stricter[refusal.args[0]] += 1
            # The columns' order need not be the writer's.
            if self.column and "decimal" in self.text:
                return {"MALFORMED_BODY", "SCHEMA_MISMATCH"}
            return {"SCHEMA_MISMATCH" if refusal.args == (MISFIT,) else "MALFORMED_BODY"}
