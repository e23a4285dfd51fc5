import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.ArrayList;

/** Another thread sends statements, and one loop keeps what an earlier line made. */
public class Job {
    public static void main(String[] args) throws Exception {
        try (var db = DriverManager.getConnection(args[0], args[1], ""); var query = db.createStatement()) {
            var thread = new Thread(() -> lookUp(db));
            thread.start();
            thread.join();
            db.setAutoCommit(false);
            query.setFetchSize(1000);
            var texts = new ArrayList<String>();
            for (var rows = query.executeQuery("SELECT * FROM people"); rows.next(); ) {
                String text = rows.getString(2).repeat(40);
                texts.add(text); // keeps
            }
            System.out.println(texts.size() + " " + System.getProperty("own.hook"));
        }
    }

    static void lookUp(Connection db) {
        try (var one = db.prepareStatement("SELECT id FROM people WHERE id = ?")) {
            for (int person = 0; person < 20; person++) {
                one.setInt(1, person);
                one.executeQuery().close(); // sends
            }
        } catch (SQLException error) {
            throw new IllegalStateException(error);
        }
    }
}
