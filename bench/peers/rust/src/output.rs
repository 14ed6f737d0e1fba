use std::collections::HashMap;
use std::fs::{File, create_dir_all};
use std::hash::Hash;
use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMillisecondType;
use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::Value;

use crate::Result;

const ROW_GROUP_BYTES: usize = 128 << 20;

/// Which column, if any, picks a row's folder.
pub enum Split {
    None,
    Hour(String),
    Identity(String),
}

impl From<&Value> for Split {
    fn from(rule: &Value) -> Self {
        match (rule["type"].as_str(), rule["source"].as_str()) {
            (Some("hour"), Some(source)) => Self::Hour(source.to_owned()),
            (Some("identity"), Some(source)) => Self::Identity(source.to_owned()),
            _ => Self::None,
        }
    }
}

/// One Parquet file per folder.
pub struct Output {
    root: PathBuf,
    split: Split,
    uses_delta_encoding: bool,
    files: HashMap<String, ArrowWriter<File>>,
}

impl Output {
    pub fn new(root: &str, split: Split, uses_delta_encoding: bool) -> Self {
        Self { root: root.into(), split, uses_delta_encoding, files: HashMap::new() }
    }

    pub fn write(&mut self, batch: Option<RecordBatch>) -> Result<()> {
        let Some(batch) = batch else { return Ok(()) };
        let pieces = match &self.split {
            Split::None => vec![(String::new(), batch)],
            Split::Hour(source) => {
                let times = batch[source.as_str()].as_primitive::<TimestampMillisecondType>();
                cut(&batch, times.values().iter().map(|millis| millis.div_euclid(3_600_000)))?
            }
            Split::Identity(source) => {
                cut(&batch, batch[source.as_str()].as_string::<i32>().iter().map(Option::unwrap_or_default))?
            }
        };
        for (folder, piece) in pieces {
            if !self.files.contains_key(&folder) {
                self.files.insert(folder.clone(), create(self.root.join(&folder), &piece, self.uses_delta_encoding)?);
            }
            let writer = self.files.get_mut(&folder).expect("just opened");
            writer.write(&piece)?;
            if writer.in_progress_size() > ROW_GROUP_BYTES {
                writer.flush()?;
            }
        }
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        for (folder, writer) in self.files {
            writer.into_inner()?.sync_all()?;
            File::open(self.root.join(folder))?.sync_all()?;
        }
        Ok(())
    }
}

fn cut<K: Eq + Hash + ToString>(
    batch: &RecordBatch,
    keys: impl Iterator<Item = K>,
) -> Result<Vec<(String, RecordBatch)>> {
    let mut groups: HashMap<K, Vec<u32>> = HashMap::new();
    for (row, key) in keys.enumerate() {
        groups.entry(key).or_default().push(row as u32);
    }
    groups
        .into_iter()
        .map(|(key, rows)| Ok((key.to_string(), take_record_batch(batch, &UInt32Array::from(rows))?)))
        .collect()
}

fn create(folder: PathBuf, first: &RecordBatch, uses_delta_encoding: bool) -> Result<ArrowWriter<File>> {
    // Statistics per column chunk, and no page index: what a table's reader needs to skip row groups.
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let encoding = if uses_delta_encoding { Encoding::DELTA_BINARY_PACKED } else { Encoding::PLAIN };
    for rising in ["_offset", "_timestamp"] {
        properties =
            properties.set_column_dictionary_enabled(rising.into(), false).set_column_encoding(rising.into(), encoding);
    }
    // Comparing a constant string with itself, for every row, would buy nothing.
    for constant in ["_topic", "_schema_id"] {
        properties = properties.set_column_statistics_enabled(constant.into(), EnabledStatistics::None);
    }
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    create_dir_all(&folder)?;
    Ok(ArrowWriter::try_new_with_options(File::create(folder.join("part.parquet"))?, first.schema(), options)?)
}
