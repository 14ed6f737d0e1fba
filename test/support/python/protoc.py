"""Compiles .proto text with Google's own compiler, to classes of Python's protobuf."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_tools import protoc

MODULES = [f"google.protobuf.{name}_pb2" for name in "descriptor any duration empty struct timestamp wrappers".split()]
MODULES += [f"google.type.{name}_pb2" for name in "date money latlng".split()]
MODULES += [f"confluent_kafka.schema_registry.confluent.{name}_pb2" for name in ["meta", "type.decimal"]]
BUILT_IN = descriptor_pb2.FileDescriptorSet(
    file=[descriptor_pb2.FileDescriptorProto.FromString(import_module(name).DESCRIPTOR.serialized_pb) for name in MODULES]
)


def compiled(texts):
    """A pool of descriptors for a dict of texts by path. They may import the built-in files."""
    with TemporaryDirectory() as folder:
        for name, text in texts.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        Path(folder, "in").write_bytes(BUILT_IN.SerializeToString())
        options = [f"-I{folder}", f"--descriptor_set_in={folder}/in", f"-o{folder}/out", "--include_imports"]
        if protoc.main(["protoc", *options, *texts]) != 0:
            raise ValueError(f"protoc refuses {texts}")
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool
