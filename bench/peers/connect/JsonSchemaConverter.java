import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Date;
import java.util.List;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.errors.DataException;

public final class JsonSchemaConverter extends RegistryConverter {
  private interface Read {
    Object from(JsonParser in) throws IOException;
  }

  private record Column(SchemaBuilder type, Read read) {}

  private final ObjectMapper json = new ObjectMapper();

  @Override
  Fill plan(String text, SchemaBuilder columns) throws IOException {
    JsonNode schema = json.readTree(text);
    List<?> required = json.treeToValue(schema.get("required"), List.class);
    List<Read> reads = new ArrayList<>();
    for (var property : schema.get("properties").properties()) {
      Column column = column(property.getValue());
      columns.field(property.getKey(), (required.contains(property.getKey()) ? column.type : column.type.optional()).build());
      reads.add(column.read);
    }
    return (row, value) -> {
      try (JsonParser in = json.getFactory().createParser(value, PREFIX, value.length - PREFIX)) {
        in.nextToken();
        for (String name; (name = in.nextFieldName()) != null; ) {
          Field field = row.schema().field(name);
          in.nextToken();
          row.put(field, reads.get(field.index()).from(in));
        }
        if (in.nextToken() != null) throw new DataException("bytes follow the event");
      }
    };
  }

  private static Column column(JsonNode schema) {
    return switch (schema.path("format").asText(schema.get("type").asText())) {
      case "boolean" -> new Column(SchemaBuilder.bool(), JsonParser::getBooleanValue);
      case "integer" -> new Column(SchemaBuilder.int64(), JsonParser::getLongValue);
      case "number" -> new Column(SchemaBuilder.float64(), JsonParser::getDoubleValue);
      case "string" -> new Column(SchemaBuilder.string(), JsonParser::getText);
      case "date-time" -> new Column(Timestamp.builder(), in -> Date.from(Instant.parse(in.getText())));
      case "array" -> {
        Column item = column(schema.get("items"));
        yield new Column(SchemaBuilder.array(item.type.build()), in -> {
          List<Object> items = new ArrayList<>();
          while (in.nextToken() != JsonToken.END_ARRAY) items.add(item.read.from(in));
          return items;
        });
      }
      default -> throw new DataException("no conversion for " + schema);
    };
  }
}
