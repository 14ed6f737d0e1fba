import java.io.IOException;
import java.util.ArrayList;
import java.util.Date;
import java.util.List;
import org.apache.avro.Schema;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.errors.DataException;

public final class AvroConverter extends RegistryConverter {
  private interface Read {
    Object from(BinaryDecoder in) throws IOException;
  }

  private record Column(SchemaBuilder type, Read read) {}

  private BinaryDecoder decoder;

  @Override
  Fill plan(String schema, SchemaBuilder columns) {
    List<Read> planned = new ArrayList<>();
    for (var field : new Schema.Parser().parse(schema).getFields()) {
      Column column = column(field.schema());
      columns.field(field.name(), column.type.build());
      planned.add(column.read);
    }
    Read[] reads = planned.toArray(Read[]::new);
    return (row, value) -> {
      decoder = DecoderFactory.get().binaryDecoder(value, PREFIX, value.length - PREFIX, decoder);
      List<Field> fields = row.schema().fields();
      for (int index = 0; index < reads.length; index++) row.put(fields.get(index), reads[index].from(decoder));
      if (!decoder.isEnd()) throw new DataException("bytes follow the event");
    };
  }

  private static Column column(Schema avro) {
    return switch (avro.getType()) {
      case BOOLEAN -> new Column(SchemaBuilder.bool(), BinaryDecoder::readBoolean);
      case INT -> new Column(SchemaBuilder.int32(), BinaryDecoder::readInt);
      case DOUBLE -> new Column(SchemaBuilder.float64(), BinaryDecoder::readDouble);
      case STRING -> new Column(SchemaBuilder.string(), BinaryDecoder::readString);
      case LONG -> "timestamp-millis".equals(avro.getProp("logicalType"))
          ? new Column(Timestamp.builder(), in -> new Date(in.readLong()))
          : new Column(SchemaBuilder.int64(), BinaryDecoder::readLong);
      case ENUM -> {
        List<String> symbols = avro.getEnumSymbols();
        yield new Column(SchemaBuilder.string(), in -> symbols.get(in.readEnum()));
      }
      case UNION -> {
        Column present = column(avro.getTypes().get(1));
        yield new Column(present.type.optional(), in -> in.readIndex() == 0 ? null : present.read.from(in));
      }
      case ARRAY -> {
        Column item = column(avro.getElementType());
        yield new Column(SchemaBuilder.array(item.type.build()), in -> {
          List<Object> items = new ArrayList<>();
          for (long left = in.readArrayStart(); left > 0; left = left > 1 ? left - 1 : in.arrayNext()) {
            items.add(item.read.from(in));
          }
          return items;
        });
      }
      default -> throw new DataException("no conversion for " + avro);
    };
  }
}
