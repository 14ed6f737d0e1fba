const CONVERTERS = { AVRO: 'AvroConverter', PROTOBUF: 'ProtobufConverter', JSON: 'JsonSchemaConverter' }

/** The properties of the standalone worker and of its Iceberg sink, which writes the table `events` to a REST `catalog` or under `output`. */
export const connectSettings = ({ broker, registry, topic, group, format, output, catalog }) => ({
  worker: {
    'bootstrap.servers': broker,
    listeners: 'http://127.0.0.1:0',
    'offset.storage.file.filename': `${output}.offsets`,
    // The default scans every class of every jar at start.
    'plugin.discovery': 'service_load',
    'key.converter': 'org.apache.kafka.connect.converters.ByteArrayConverter',
    'value.converter': CONVERTERS[format],
    'value.converter.registry': registry,
    'consumer.isolation.level': 'read_committed',
    'consumer.max.poll.records': 10_000,
    'consumer.receive.buffer.bytes': -1,
    'consumer.fetch.max.wait.ms': 50,
    'consumer.enable.metrics.push': false,
  },
  sink: {
    name: group,
    'connector.class': 'org.apache.iceberg.connect.IcebergSinkConnector',
    'tasks.max': 1,
    topics: topic,
    transforms: 'place',
    'transforms.place.type': 'FillPlace',
    ...(catalog
      ? { 'iceberg.catalog.type': 'rest', 'iceberg.catalog.uri': catalog.url }
      : { 'iceberg.catalog.type': 'hadoop', 'iceberg.catalog.warehouse': output }),
    // No checksum files beside the data, as with the other peers.
    'iceberg.hadoop.fs.file.impl': 'org.apache.hadoop.fs.RawLocalFileSystem',
    'iceberg.tables': `${catalog?.namespace ?? 'bench'}.events`,
    'iceberg.tables.auto-create-enabled': true,
    'iceberg.tables.auto-create-props.write.parquet.compression-codec': 'snappy',
    'iceberg.control.topic': `${group}-control`,
    // With the default of five minutes it would sit idle for most of a run.
    'iceberg.control.commit.interval-ms': 10_000,
    'iceberg.kafka.bootstrap.servers': broker,
    'iceberg.kafka.auto.offset.reset': 'earliest',
  },
})
