import java.sql.SQLException;

/** Prints a checksum of each event. */
public class AuditFixed {
    public static void main(String[] args) throws SQLException {
        long audited = 0;
        try (var db = Database.connect(); var query = db.createStatement()) {
            query.setFetchSize(1000);
            var events = query.executeQuery("SELECT delivery_key, payload FROM events ORDER BY id");
            while (events.next()) {
                audited++;
                System.out.println(events.getString(1) + " " + events.getString(2).hashCode());
            }
        }
        System.out.println("Audited " + audited + " events");
    }
}
