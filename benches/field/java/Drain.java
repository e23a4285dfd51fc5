import java.sql.SQLException;

/** Works through the new events. Each search starts over, and passes all that are done. */
public class Drain {
    public static void main(String[] args) throws SQLException {
        try (var db = Database.connect();
                var next = db.prepareStatement("SELECT id, kind FROM events WHERE processed = 0 ORDER BY id LIMIT 500");
                var done = db.prepareStatement("UPDATE events SET processed = 1 WHERE id > ? AND id <= ?")) {
            int last = 0;
            do {
                done.setInt(1, last);
                try (var events = next.executeQuery()) { // fault: repeated-scan
                    while (events.next()) {
                        last = events.getInt(1);
                        System.out.println(last + " " + events.getString(2));
                    }
                }
                done.setInt(2, last);
            } while (done.executeUpdate() > 0);
        }
    }
}
