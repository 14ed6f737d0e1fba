import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericRecord;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.formats.avro.AvroRowDataDeserializationSchema;
import org.apache.flink.formats.avro.AvroToRowDataConverters;
import org.apache.flink.formats.avro.RegistryAvroDeserializationSchema;
import org.apache.flink.formats.avro.SchemaCoder;
import org.apache.flink.formats.avro.typeutils.AvroSchemaConverter;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.flink.FlinkSchemaUtil;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.iceberg.hadoop.HadoopTables;

/** Upserts a topic into a new Iceberg table, by `id`. The arguments are broker, topic, the schema's file and the table. */
public final class FlinkUpsert {
  private static final String LOOPBACK = "127.0.0.1";
  private static final Map<String, String> SETTINGS = Map.ofEntries(
      Map.entry("restart-strategy.type", "none"),
      Map.entry("parallelism.default", "1"),
      Map.entry("pipeline.object-reuse", "true"),
      Map.entry("execution.checkpointing.interval", "10s"),
      Map.entry("rest.address", LOOPBACK),
      Map.entry("rest.bind-address", LOOPBACK),
      Map.entry("rest.bind-port", "0"),
      Map.entry("jobmanager.bind-host", LOOPBACK),
      Map.entry("taskmanager.bind-host", LOOPBACK),
      Map.entry("taskmanager.host", LOOPBACK));

  /** Stands in for Confluent's client, which is not on Maven Central. The topic has one schema. */
  private record OneSchema(Schema schema) implements SchemaCoder {
    public Schema readSchema(InputStream event) throws IOException {
      new DataInputStream(event).skipBytes(5);
      return schema;
    }

    public void writeSchema(Schema schema, OutputStream event) {
      throw new UnsupportedOperationException();
    }
  }

  public static void main(String[] arguments) throws Exception {
    String broker = arguments[0], topic = arguments[1], table = arguments[3];
    String schema = Files.readString(Path.of(arguments[2]));
    var row = (RowType) AvroSchemaConverter.convertToDataType(schema).getLogicalType();
    var columns = FlinkSchemaUtil.convert(FlinkSchemaUtil.toResolvedSchema(row));
    // Iceberg's times have six digits, and rows must reach its writer in that form.
    var type = InternalTypeInfo.of(FlinkSchemaUtil.convert(columns));
    var avro = new RegistryAvroDeserializationSchema<>(GenericRecord.class, parse(schema), () -> new OneSchema(parse(schema)));
    var source = KafkaSource.<RowData>builder()
        .setBootstrapServers(broker)
        .setTopics(topic)
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setBounded(OffsetsInitializer.latest())
        .setProperty("isolation.level", "read_committed")
        .setProperty("max.poll.records", "10000")
        .setProperty("receive.buffer.bytes", "-1")
        .setProperty("enable.metrics.push", "false")
        .setValueOnlyDeserializer(new AvroRowDataDeserializationSchema(avro, AvroToRowDataConverters.createRowConverter(row), type))
        .build();

    var hadoop = new org.apache.hadoop.conf.Configuration();
    // No checksum files beside the data, as with the other peers.
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    var properties = Map.of("format-version", "2", "write.parquet.compression-codec", "snappy");
    new HadoopTables(hadoop).create(columns, PartitionSpec.unpartitioned(), properties, table);

    var flink = StreamExecutionEnvironment.createLocalEnvironment(Configuration.fromMap(SETTINGS));
    FlinkSink.forRowData(flink.fromSource(source, WatermarkStrategy.noWatermarks(), "changes"))
        .tableLoader(TableLoader.fromHadoopTable(table, hadoop))
        .equalityFieldColumns(List.of("id"))
        .upsert(true)
        .append();
    flink.execute();
    System.exit(0);
  }

  private static Schema parse(String schema) {
    return new Schema.Parser().parse(schema);
  }
}
