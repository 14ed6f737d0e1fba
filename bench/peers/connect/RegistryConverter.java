import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.storage.Converter;

/**
 * Decodes events with a registry's prefix straight into Connect's values, for the types that the flat workloads have.
 * Confluent's converters, which are not on Maven Central, make an object of each event first.
 */
abstract class RegistryConverter implements Converter {
  static final int PREFIX = 5;

  interface Fill {
    /** The event's own fields come first in the row. */
    void row(Struct row, byte[] value) throws IOException;
  }

  private record WriterSchema(String id, Schema row, Fill fill) {}

  private final Map<Integer, WriterSchema> schemas = new HashMap<>();
  private String registry;

  /** Adds the schema's fields to `row`. */
  abstract Fill plan(String schema, SchemaBuilder row) throws IOException;

  @Override
  public void configure(Map<String, ?> settings, boolean isKey) {
    registry = (String) settings.get("registry");
  }

  @Override
  public SchemaAndValue toConnectData(String topic, byte[] value) {
    if (value[0] != 0) throw new DataException("wrong magic byte");
    WriterSchema schema = schemas.computeIfAbsent(ByteBuffer.wrap(value).getInt(1), this::fetch);
    Struct row = new Struct(schema.row);
    try {
      schema.fill.row(row, value);
    } catch (IOException malformed) {
      throw new DataException(malformed);
    }
    return new SchemaAndValue(schema.row, row.put("_schema_id", schema.id));
  }

  @Override
  public byte[] fromConnectData(String topic, Schema schema, Object value) {
    throw new UnsupportedOperationException("this converter is for sinks");
  }

  private WriterSchema fetch(int id) {
    try (var reply = URI.create(registry + "/schemas/ids/" + id).toURL().openStream()) {
      SchemaBuilder row = SchemaBuilder.struct();
      Fill fill = plan(new ObjectMapper().readTree(reply).get("schema").asText(), row);
      row.field("_schema_id", Schema.STRING_SCHEMA);
      return new WriterSchema(Integer.toString(id), FillPlace.withFields(row).build(), fill);
    } catch (IOException unreachable) {
      throw new DataException(unreachable);
    }
  }
}
