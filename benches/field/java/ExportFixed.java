import java.sql.SQLException;

/** Prints the events. Each row leaves garbage, and nothing stays alive. */
public class ExportFixed {
    public static void main(String[] args) throws SQLException {
        try (var db = Database.connect(); var query = db.createStatement()) {
            db.setAutoCommit(false);
            query.setFetchSize(1000);
            var events = query.executeQuery("SELECT delivery_key, payload FROM events ORDER BY id");
            while (events.next()) {
                System.out.println(String.format("%s\t%s", events.getString(1), events.getString(2)));
            }
        }
    }
}
