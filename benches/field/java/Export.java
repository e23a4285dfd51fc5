import java.sql.SQLException;

/** Prints the events. In autocommit, PostgreSQL's driver ignores the fetch size. */
public class Export {
    public static void main(String[] args) throws SQLException {
        try (var db = Database.connect(); var query = db.createStatement()) {
            query.setFetchSize(1000);
            var events = query.executeQuery("SELECT delivery_key, payload FROM events ORDER BY id"); // fault: whole-result
            while (events.next()) {
                System.out.println(String.format("%s\t%s", events.getString(1), events.getString(2)));
            }
        }
    }
}
