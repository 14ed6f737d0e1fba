//! The decoders that learn their schema at run time.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::builder::BinaryBuilder;
use arrow_avro::reader::{DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use prost_reflect::MessageDescriptor;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use ptars_core::{EnumRepr, PtarsConfig};
use serde_json::Value;

use crate::Result;

/// Turns the events of one writer schema into columns.
pub trait Decoder: Sized {
    /// How many bytes of events make a batch at which it is fastest.
    const BATCH_BYTES: f64 = 4e6;

    /// For at most `capacity` events between two flushes.
    fn new(schema_id: u32, writer: String, latest: &str, capacity: usize) -> Result<Self>;
    /// `body` is all that follows the schema id.
    fn push(&mut self, body: &[u8]) -> Result<()>;
    /// Only after a `push`.
    fn flush(&mut self) -> Result<RecordBatch>;
}

fn whole(read: usize, body: &[u8]) -> Result<()> {
    if read == body.len() { Ok(()) } else { Err("bytes follow the event".into()) }
}

pub struct ArrowAvro(arrow_avro::reader::Decoder);

impl Decoder for ArrowAvro {
    fn new(schema_id: u32, writer: String, latest: &str, capacity: usize) -> Result<Self> {
        let mut builder = ReaderBuilder::new().with_batch_size(capacity).with_decoder_mode(DecoderMode::UnframedDatum);
        if writer != latest {
            builder = builder.with_reader_schema(AvroSchema::new(latest.to_owned()));
        }
        let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        store.set(Fingerprint::Id(schema_id), AvroSchema::new(writer))?;
        Ok(Self(builder.with_writer_schema_store(store).build_decoder()?))
    }

    fn push(&mut self, body: &[u8]) -> Result<()> {
        whole(self.0.decode(body)?, body)
    }

    fn flush(&mut self) -> Result<RecordBatch> {
        Ok(self.0.flush()?.ok_or("no events")?)
    }
}

pub struct ArrowJson(arrow_json::reader::Decoder);

impl Decoder for ArrowJson {
    /// It keeps a copy of the text, and a tape of its tokens.
    const BATCH_BYTES: f64 = 1e6;

    fn new(_: u32, writer: String, _: &str, capacity: usize) -> Result<Self> {
        let schema = Schema::new(json_fields(&serde_json::from_str(&writer)?)?);
        // Strict, or a key that the schema lacks would be dropped in silence.
        let builder = arrow_json::ReaderBuilder::new(Arc::new(schema)).with_strict_mode(true);
        Ok(Self(builder.with_batch_size(capacity).build_decoder()?))
    }

    fn push(&mut self, body: &[u8]) -> Result<()> {
        whole(self.0.decode(body)?, body)
    }

    fn flush(&mut self) -> Result<RecordBatch> {
        Ok(self.0.flush()?.ok_or("no events")?)
    }
}

fn json_fields(object: &Value) -> Result<Fields> {
    let required = object["required"].as_array().ok_or("no required")?;
    let properties = object["properties"].as_object().ok_or("no properties")?;
    let is_optional = |name: &str| !required.iter().any(|each| each == name);
    properties.iter().map(|(name, schema)| Ok(Field::new(name, json_type(schema)?, is_optional(name)))).collect()
}

fn json_type(schema: &Value) -> Result<DataType> {
    Ok(match schema["type"].as_str() {
        Some("string") if schema["format"] == "date-time" => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
        }
        Some("string") => DataType::Utf8,
        Some("boolean") => DataType::Boolean,
        Some("integer") => DataType::Int64,
        Some("number") => DataType::Float64,
        Some("array") => DataType::new_list(json_type(&schema["items"])?, false),
        _ => DataType::Struct(json_fields(schema)?),
    })
}

/// It takes only whole arrays of messages, so those are gathered first.
pub struct Ptars {
    descriptor: MessageDescriptor,
    config: PtarsConfig,
    messages: BinaryBuilder,
}

impl Decoder for Ptars {
    fn new(_: u32, writer: String, _: &str, _: usize) -> Result<Self> {
        let config = PtarsConfig {
            timestamp_unit: ptars_core::TimeUnit::Microsecond,
            enum_repr: EnumRepr::String,
            ..PtarsConfig::default()
        };
        Ok(Self { descriptor: first_message(writer)?, config, messages: BinaryBuilder::new() })
    }

    fn push(&mut self, body: &[u8]) -> Result<()> {
        self.messages.append_value(after_indexes(body)?);
        Ok(())
    }

    fn flush(&mut self) -> Result<RecordBatch> {
        let messages = self.messages.finish();
        let batch = ptars_core::binary_array_to_record_batch_direct(&messages, &self.descriptor, &self.config)?;
        // A finished builder has no capacity left.
        let (offsets, values, _) = messages.into_parts();
        self.messages = BinaryBuilder::with_capacity(offsets.len(), values.len() + values.len() / 8);
        Ok(batch)
    }
}

/// Confluent's serializers say which of a file's messages follows.
pub fn after_indexes(body: &[u8]) -> Result<&[u8]> {
    Ok(body.strip_prefix(&[0]).ok_or("not the first message")?)
}

const SCHEMA_FILE: &str = "schema.proto";

struct SchemaText(String);

impl FileResolver for SchemaText {
    fn open_file(&self, name: &str) -> std::result::Result<File, protox::Error> {
        if name == SCHEMA_FILE { File::from_source(name, &self.0) } else { Err(protox::Error::file_not_found(name)) }
    }
}

pub fn first_message(text: String) -> Result<MessageDescriptor> {
    let mut files = ChainFileResolver::new();
    files.add(SchemaText(text));
    files.add(GoogleFileResolver::new());
    let pool = protox::Compiler::with_file_resolver(files).open_file(SCHEMA_FILE)?.descriptor_pool();
    Ok(pool.get_file_by_name(SCHEMA_FILE).and_then(|file| file.messages().next()).ok_or("no message")?)
}
