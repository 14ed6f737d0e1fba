import java.io.File;
import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.Files;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.inmemory.InMemoryFileIO;
import org.apache.iceberg.io.*;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.*;
import org.eclipse.jetty.ee10.servlet.*;
import org.eclipse.jetty.server.Server;

/** Apache Iceberg's own REST handlers over SQLite, on loopback. It checks no credentials. Its argument is the port. */
public class Catalog {
  public static void main(String[] arguments) throws Exception {
    var folder = System.getProperty("user.dir");
    var backend = new JdbcCatalog(properties -> new MetadataFiles(), null, true) {
      /** A namespace may have a location of its own, as in Hive and Glue. */
      protected String defaultWarehouseLocation(TableIdentifier table) {
        var own = namespaceExists(table.namespace()) ? loadNamespaceMetadata(table.namespace()).get("location") : null;
        return own == null ? super.defaultWarehouseLocation(table) : own + "/" + table.name();
      }
    };
    backend.initialize("sandbox", Map.of(
        "uri", "jdbc:sqlite:" + folder + "/catalog.db?synchronous=OFF",
        "clients", "1",
        "jdbc.schema-version", "V1",
        "warehouse", "file://" + folder));
    var context = new ServletContextHandler();
    context.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(backend))), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    server.setHandler(context);
    server.start();
  }

  /** Spares it Hadoop and the clouds' SDKs. The metadata of a table in a bucket stays in memory. */
  static class MetadataFiles implements FileIO {
    private final FileIO memory = new InMemoryFileIO();

    private static File fileOf(String location) {
      var path = location.replaceFirst("^file:", "");
      return path.startsWith("/") ? new File(path) : null;
    }

    public InputFile newInputFile(String location) {
      return fileOf(location) == null ? memory.newInputFile(location) : Files.localInput(fileOf(location));
    }

    public OutputFile newOutputFile(String location) {
      return fileOf(location) == null ? memory.newOutputFile(location) : Files.localOutput(fileOf(location));
    }

    public void deleteFile(String location) {
      if (fileOf(location) == null) memory.deleteFile(location);
      else fileOf(location).delete();
    }

    public Map<String, String> properties() {
      return Map.of();
    }
  }
}
