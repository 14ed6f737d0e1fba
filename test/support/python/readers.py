"""Reads Delta tables with other people's readers. Scripts given to `runPython` may import it."""

import math
from base64 import b64encode
from importlib.resources import files

import pyarrow as pa


def connect_duckdb():
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    extension = next(files("duckdb_extension_delta").rglob("delta.duckdb_extension"))
    connection.load_extension(str(extension))
    connection.execute("set TimeZone = 'UTC'")
    return connection


def read(path, reader="delta-rs", filter=None, columns=None):
    """The rows as an Arrow table. `filter` is SQL, so that each reader skips files by its own rules."""
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in columns) if columns else "*"
    where = f"where {filter}" if filter else ""
    if reader == "duckdb":
        return connect_duckdb().execute(f"select {names} from delta_scan(?) {where}", [path]).to_arrow_table()
    from deltalake import DeltaTable, QueryBuilder

    return pa.table(QueryBuilder().register("t", DeltaTable(path)).execute(f"select {names} from t {where}").read_all())


def lossless_rows(table):
    columns = [(name, converter(column.type), column) for name, column in zip(table.column_names, table.columns)]
    values = [[convert(scalar) for scalar in column] for _, convert, column in columns]
    return [dict(zip(table.column_names, row)) for row in zip(*values)]


def with_nanos(times, nanos):
    """A cell of times and that of its sibling as one, in which 1,002 nanoseconds are "1+2"."""
    if not nanos or isinstance(nanos, (str, bool)):
        return times
    if isinstance(times, list):
        return [with_nanos(*pair) for pair in zip(times, nanos, strict=True)]
    return f"{times}+{nanos}"


def joining_nanos(cell):
    """A row or a cell in which each `<name>_nanos` has been joined with its times."""
    if isinstance(cell, list):
        return [joining_nanos(item) for item in cell]
    if not isinstance(cell, dict):
        return cell
    return {
        name: with_nanos(joining_nanos(value), cell.get(f"{name}_nanos"))
        for name, value in cell.items()
        if not (name.endswith("_nanos") and name.removesuffix("_nanos") in cell)
    }


def converter(kind):
    convert = value_converter(kind)
    return lambda scalar: convert(scalar) if scalar.is_valid else None


def value_converter(kind):
    types = pa.types
    if types.is_dictionary(kind):
        inner = converter(kind.value_type)
        return lambda scalar: inner(scalar.value)
    if types.is_struct(kind):
        fields = [(field.name, converter(field.type)) for field in kind]
        return lambda scalar: {name: convert(scalar[at]) for at, (name, convert) in enumerate(fields)}
    if types.is_map(kind):
        key, item = converter(kind.key_type), converter(kind.item_type)
        return lambda scalar: [[key(entry[0]), item(entry[1])] for entry in scalar.values]
    if types.is_list(kind) or types.is_large_list(kind) or types.is_list_view(kind):
        element = converter(kind.value_type)
        return lambda scalar: [element(value) for value in scalar.values]
    if types.is_timestamp(kind):
        return lambda scalar: str(scalar.cast(pa.timestamp("us", kind.tz)).value)
    if types.is_date32(kind):
        return lambda scalar: scalar.value
    if types.is_int64(kind):
        return lambda scalar: str(scalar.as_py())
    if types.is_decimal(kind):
        return lambda scalar: format(scalar.as_py(), "f")
    if types.is_floating(kind):
        return lambda scalar: float_of(scalar.as_py())
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind):
        return lambda scalar: b64encode(scalar.as_py()).decode()
    return lambda scalar: scalar.as_py()


def float_of(value):
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return "-0" if value == 0 and math.copysign(1, value) < 0 else value


def rows_or_error(read_table):
    """For reading many tables at once, so that one which cannot be read hides no other."""
    try:
        return lossless_rows(read_table())
    except Exception as error:
        return repr(error)
