import java.io.File;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Comparator;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.kafka.connect.cli.ConnectStandalone;

/**
 * Runs Connect's standalone worker, which never ends by itself, until the table has committed every event.
 * Arguments: the worker's properties, the sink's properties, the table's folder, the number of events.
 */
public final class ConnectRun {
  private static final Duration LONGEST_STALL = Duration.ofMinutes(3);

  public static void main(String[] arguments) throws Exception {
    new Thread(() -> ConnectStandalone.main(new String[] {arguments[0], arguments[1]})).start();
    File metadata = Path.of(arguments[2], "metadata").toFile();
    var tables = new HadoopTables(new Configuration());
    File seen = null;
    for (Instant changed = Instant.now(); Instant.now().isBefore(changed.plus(LONGEST_STALL)); Thread.sleep(100)) {
      File newest = newestIn(metadata);
      if (newest == null || newest.equals(seen)) continue;
      seen = newest;
      changed = Instant.now();
      Snapshot snapshot = tables.load(newest.toString()).currentSnapshot();
      long rows = snapshot == null ? 0 : Long.parseLong(snapshot.summary().get("total-records"));
      // Halting spares it the cost of an orderly shutdown.
      if (rows >= Long.parseLong(arguments[3])) Runtime.getRuntime().halt(0);
    }
    System.err.println("The table got no commit for " + LONGEST_STALL.toMinutes() + " minutes");
    Runtime.getRuntime().halt(1);
  }

  /** Under any catalog. A file that is younger may still be being written. */
  private static File newestIn(File folder) {
    long settled = System.currentTimeMillis() - 100;
    File[] files = folder.listFiles(file -> file.getName().matches("v?\\d+(-[\\w-]{36})?\\.metadata\\.json") && file.lastModified() < settled);
    return files == null ? null : Arrays.stream(files).max(Comparator.comparingLong(File::lastModified)).orElse(null);
  }
}
