import com.google.protobuf.CodedInputStream;
import com.google.protobuf.ExtensionRegistryLite;
import com.google.protobuf.WireFormat;
import com.squareup.wire.schema.Field.Label;
import com.squareup.wire.schema.Location;
import com.squareup.wire.schema.internal.parser.EnumConstantElement;
import com.squareup.wire.schema.internal.parser.EnumElement;
import com.squareup.wire.schema.internal.parser.MessageElement;
import com.squareup.wire.schema.internal.parser.ProtoParser;
import com.squareup.wire.schema.internal.parser.TypeElement;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Date;
import java.util.List;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.errors.DataException;

/** For a file's first message, whose fields and enum values are numbered in order, and whose lists are of strings. */
public final class ProtobufConverter extends RegistryConverter {
  private interface Read {
    Object from(CodedInputStream in) throws IOException;
  }

  private record Column(SchemaBuilder type, Object zero, Read read) {}

  @Override
  Fill plan(String text, SchemaBuilder columns) {
    List<TypeElement> types = ProtoParser.Companion.parse(Location.get("schema.proto"), text).getTypes();
    var declared = ((MessageElement) types.get(0)).getFields();
    Read[] reads = new Read[declared.size()];
    Object[] defaults = new Object[reads.length];
    boolean[] isList = new boolean[reads.length];
    for (int index = 0; index < reads.length; index++) {
      var field = declared.get(index);
      Column column = column(field.getType(), types);
      reads[index] = column.read;
      isList[index] = field.getLabel() == Label.REPEATED;
      defaults[index] = field.getLabel() == null ? column.zero : null;
      SchemaBuilder type = defaults[index] == null && !isList[index] ? column.type.optional() : column.type;
      columns.field(field.getName(), (isList[index] ? SchemaBuilder.array(type.build()) : type).build());
    }
    return (row, value) -> {
      if (value[PREFIX] != 0) throw new DataException("not the first message");
      Object[] values = defaults.clone();
      for (int index = 0; index < values.length; index++) if (isList[index]) values[index] = new ArrayList<>();
      var in = CodedInputStream.newInstance(value, PREFIX + 1, value.length - PREFIX - 1);
      while (!in.isAtEnd()) {
        int index = WireFormat.getTagFieldNumber(in.readTag()) - 1;
        if (isList[index]) listAt(values, index).add(reads[index].from(in));
        else values[index] = reads[index].from(in);
      }
      List<Field> fields = row.schema().fields();
      for (int index = 0; index < values.length; index++) row.put(fields.get(index), values[index]);
    };
  }

  @SuppressWarnings("unchecked")
  private static List<Object> listAt(Object[] values, int index) {
    return (List<Object>) values[index];
  }

  private static Column column(String type, List<TypeElement> types) {
    return switch (type) {
      case "bool" -> new Column(SchemaBuilder.bool(), false, CodedInputStream::readBool);
      case "int32" -> new Column(SchemaBuilder.int32(), 0, CodedInputStream::readInt32);
      case "int64" -> new Column(SchemaBuilder.int64(), 0L, CodedInputStream::readInt64);
      case "double" -> new Column(SchemaBuilder.float64(), 0.0, CodedInputStream::readDouble);
      case "string" -> new Column(SchemaBuilder.string(), "", CodedInputStream::readStringRequireUtf8);
      case "google.protobuf.Timestamp" -> new Column(Timestamp.builder(), null, in -> {
        var time = com.google.protobuf.Timestamp.newBuilder();
        in.readMessage(time, ExtensionRegistryLite.getEmptyRegistry());
        return new Date(time.getSeconds() * 1000 + time.getNanos() / 1_000_000);
      });
      default -> {
        var named = (EnumElement) types.stream().filter(each -> each.getName().equals(type)).findFirst().orElseThrow();
        List<String> symbols = named.getConstants().stream().map(EnumConstantElement::getName).toList();
        yield new Column(SchemaBuilder.string(), symbols.get(0), in -> symbols.get(in.readEnum()));
      }
    };
  }
}
