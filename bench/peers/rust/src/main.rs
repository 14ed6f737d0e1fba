//! Kafka to Parquet in one loop. The argument is the job as JSON; see `bench/peers.mjs`.

mod decoders;
mod output;
mod prost_columns;
mod rows;

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use decoders::{ArrowAvro, ArrowJson, Decoder, Ptars};
use output::{Output, Split};
use prost_columns::Prost;
use rows::Rows;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let job: Value = serde_json::from_str(&std::env::args().nth(1).ok_or("no job")?)?;
    match job["decoder"].as_str() {
        Some("arrow-avro") => land::<ArrowAvro>(&job),
        Some("arrow-json") => land::<ArrowJson>(&job),
        Some("ptars-core") => land::<Ptars>(&job),
        Some("prost") => land::<Prost>(&job),
        _ => Err("no such decoder".into()),
    }
}

fn land<D: Decoder>(job: &Value) -> Result<()> {
    let text = |key: &str| job[key].as_str().expect(key);
    let topic = text("topic");
    let schema_at = |path: String| -> Result<String> {
        let reply = minreq::get(format!("{}/{path}", text("registry"))).send()?;
        let body: Value = serde_json::from_slice(reply.as_bytes())?;
        Ok(body["schema"].as_str().ok_or(format!("no schema at {path}"))?.to_owned())
    };

    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", text("broker"))
        .set("group.id", text("group"))
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("isolation.level", "read_committed")
        .set("check.crcs", "true")
        .set("fetch.queue.backoff.ms", "5")
        .set("fetch.wait.max.ms", "50")
        .create()?;
    // With the leaders known and the offsets given, the first fetch waits for no timer.
    consumer.fetch_metadata(Some(topic), Duration::from_secs(30))?;
    let mut assignment = TopicPartitionList::new();
    for partition in 0..job["partitions"].as_i64().ok_or("no partitions")? {
        assignment.add_partition_offset(topic, partition as i32, Offset::Offset(0))?;
    }
    consumer.assign(&assignment)?;

    let split = Split::from(&job["partitionBy"]);
    // Decoded columns should stay in the CPU's cache, unless they are to be cut into many small pieces.
    let (most_bytes, most_rows) =
        if matches!(split, Split::Identity(_)) { (64e6, 1 << 20) } else { (D::BATCH_BYTES, 16_384) };
    let batch_rows = ((most_bytes / job["eventBytes"].as_f64().ok_or("no eventBytes")?) as usize).clamp(1, most_rows);
    let mut output = Output::new(text("output"), split, job["noDeltaEncoding"] != true);
    let latest = schema_at(format!("subjects/{topic}-value/versions/latest"))?;
    // A decoder must be flushed to change its schema, so each schema id has its own.
    let mut by_id: Vec<Rows<D>> = Vec::new();

    let mut remaining = job["events"].as_u64().ok_or("no events")?;
    while remaining > 0 {
        let Some(message) = consumer.poll(Duration::from_secs(1)) else { continue };
        let message = message?;
        let Some([0, a, b, c, d, body @ ..]) = message.payload() else { return Err("wrong magic byte".into()) };
        let id = u32::from_be_bytes([*a, *b, *c, *d]);
        let index = match by_id.iter().position(|rows| rows.schema_id == id) {
            Some(index) => index,
            None => {
                by_id.push(Rows::new(topic, id, schema_at(format!("schemas/ids/{id}"))?, &latest, batch_rows)?);
                by_id.len() - 1
            }
        };
        let rows = &mut by_id[index];
        rows.push(&message, body)?;
        if rows.is_full() {
            output.write(rows.take()?)?;
        }
        remaining -= 1;
    }
    for rows in &mut by_id {
        output.write(rows.take()?)?;
    }
    output.close()
}
