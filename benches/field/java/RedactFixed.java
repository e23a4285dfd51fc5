import java.sql.SQLException;

/** Erases the events' payloads, a page at a time. */
public class RedactFixed {
    public static void main(String[] args) throws SQLException {
        String page = "SELECT max(id) FROM (SELECT id FROM events WHERE id > ? ORDER BY id LIMIT 500) page";
        try (var db = Database.connect();
                var next = db.prepareStatement(page);
                var erase = db.prepareStatement("UPDATE events SET payload = '{}' WHERE id > ? AND id <= ?")) {
            db.setAutoCommit(false);
            for (int last = 0; ; ) {
                next.setInt(1, last);
                erase.setInt(1, last);
                try (var end = next.executeQuery()) {
                    end.next();
                    last = end.getInt(1);
                    if (end.wasNull()) break;
                }
                erase.setInt(2, last);
                erase.executeUpdate();
                db.commit();
            }
        }
    }
}
