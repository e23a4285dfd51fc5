import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;

final class Database {
    static Connection connect() throws SQLException {
        URI url = URI.create(System.getenv("DATABASE_URL"));
        String driver = url.getScheme().equals("mysql") ? "mariadb" : "postgresql";
        String port = url.getPort() < 0 ? "" : ":" + url.getPort();
        String[] login = url.getUserInfo().split(":", 2);
        String address = "jdbc:" + driver + "://" + url.getHost() + port + url.getPath();
        return DriverManager.getConnection(address, login[0], login.length > 1 ? login[1] : "");
    }
}
