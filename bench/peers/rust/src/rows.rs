use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, BinaryBuilder, Int32Builder, Int64Builder, TimestampMicrosecondBuilder};
use arrow_array::{Array, ArrayRef, BooleanArray, Int32Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use rdkafka::Message;

use crate::Result;
use crate::decoders::Decoder;

/// The events of one writer schema, decoded straight into columns, beside their places in Kafka.
pub struct Rows<D> {
    pub schema_id: u32,
    decoder: D,
    topic: StringArray,
    schema_ids: StringArray,
    places: Places,
}

struct Places {
    partition: Int32Builder,
    offset: Int64Builder,
    timestamp: TimestampMicrosecondBuilder,
    key: BinaryBuilder,
}

impl Places {
    fn with_capacity(rows: usize) -> Self {
        Self {
            partition: Int32Builder::with_capacity(rows),
            offset: Int64Builder::with_capacity(rows),
            timestamp: TimestampMicrosecondBuilder::with_capacity(rows).with_timezone("+00:00"),
            key: BinaryBuilder::with_capacity(rows, 16 * rows),
        }
    }
}

impl<D: Decoder> Rows<D> {
    pub fn new(topic: &str, schema_id: u32, writer: String, latest: &str, capacity: usize) -> Result<Self> {
        Ok(Self {
            schema_id,
            decoder: D::new(schema_id, writer, latest, capacity)?,
            topic: StringArray::from(vec![topic; capacity]),
            schema_ids: StringArray::from(vec![schema_id.to_string(); capacity]),
            places: Places::with_capacity(capacity),
        })
    }

    pub fn push(&mut self, message: &impl Message, body: &[u8]) -> Result<()> {
        self.decoder.push(body)?;
        self.places.partition.append_value(message.partition());
        self.places.offset.append_value(message.offset());
        self.places.timestamp.append_option(message.timestamp().to_millis().map(|millis| millis * 1000));
        self.places.key.append_option(message.key());
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.places.offset.len() == self.topic.len()
    }

    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        if self.places.offset.is_empty() {
            return Ok(None);
        }
        let events = self.decoder.flush()?;
        let count = events.num_rows();
        // A finished builder has no capacity left, and would copy its values each time that it grew.
        let mut places = std::mem::replace(&mut self.places, Places::with_capacity(count));
        let added: [(&str, bool, ArrayRef); 8] = [
            ("_topic", false, Arc::new(self.topic.slice(0, count))),
            ("_partition", false, Arc::new(places.partition.finish())),
            ("_offset", false, Arc::new(places.offset.finish())),
            ("_epoch", false, Arc::new(Int32Array::from_value(0, count))),
            ("_timestamp", true, Arc::new(places.timestamp.finish())),
            ("_key", true, Arc::new(places.key.finish())),
            ("_schema_id", false, Arc::new(self.schema_ids.slice(0, count))),
            ("_tombstone", false, Arc::new(BooleanArray::from(vec![false; count]))),
        ];
        let mut fields = events.schema().fields().to_vec();
        let mut columns = events.columns().to_vec();
        for (name, nullable, column) in added {
            fields.push(Arc::new(Field::new(name, column.data_type().clone(), nullable)));
            columns.push(column);
        }
        Ok(Some(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?))
    }
}
