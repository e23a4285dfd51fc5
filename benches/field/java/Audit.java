import java.sql.SQLException;
import java.util.HashMap;

/** Prints a checksum of each event. */
public class Audit {
    public static void main(String[] args) throws SQLException {
        var audited = new HashMap<String, String>();
        try (var db = Database.connect(); var query = db.createStatement()) {
            query.setFetchSize(1000);
            var events = query.executeQuery("SELECT delivery_key, payload FROM events ORDER BY id");
            while (events.next()) {
                String key = events.getString(1);
                audited.put(key, events.getString(2)); // fault: leak
                System.out.println(key + " " + audited.get(key).hashCode());
            }
        }
        System.out.println("Audited " + audited.size() + " events");
    }
}
