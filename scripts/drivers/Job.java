import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;

/** Runs workload.tsv through JDBC, for scripts/check-drivers. */
public class Job {
    public static void main(String[] arguments) throws Exception {
        URI url = new URI(System.getenv("ROWGAUGE_DB"));
        String[] login = url.getUserInfo().split(":");
        // MariaDB logs no rows for a bulk execute, so there would be nothing to compare with.
        String address = "%s://%s:%d%s?useServerPrepStmts=true&useBulkStmts=false"
            .formatted(arguments[0].replace('-', ':'), url.getHost(), url.getPort(), url.getPath());
        try (Connection db = DriverManager.getConnection(address, login[0], login[1])) {
            db.createStatement().execute("CREATE TABLE checked (added INT, raised INT DEFAULT 0)");
            for (String line : Files.readAllLines(Path.of("workload.tsv"))) {
                String[] fields = line.split("\t");
                try (PreparedStatement statement = db.prepareStatement(fields[0])) {
                    for (String value : fields[1].split(" ")) {
                        statement.setInt(1, Integer.parseInt(value));
                        if (line.startsWith("INSERT")) {
                            statement.addBatch();
                        } else {
                            statement.execute();
                        }
                    }
                    statement.executeBatch();
                }
            }
        }
    }
}
