import com.zaxxer.hikari.HikariDataSource;
import jakarta.servlet.http.*;
import java.io.File;
import java.net.Socket;
import java.net.URL;
import java.sql.Connection;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Tomcat on loopback, with HikariCP and H2. It is healthy until it is told to leak its connections. */
public class WebShop {
    static final HikariDataSource DATABASE = new HikariDataSource();

    public static class Orders extends HttpServlet {
        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws java.io.IOException {
            try {
                Connection connection = DATABASE.getConnection();
                connection.createStatement().execute("select 1");
                if (request.getParameter("leak") == null) {
                    connection.close();
                }
            } catch (java.sql.SQLException e) {
                throw new java.io.IOException(e);
            }
        }
    }

    static Tomcat tomcat() {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir("tomcat");
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        return tomcat;
    }

    static void get(Tomcat tomcat, String path) throws Exception {
        new URL("http://127.0.0.1:" + tomcat.getConnector().getLocalPort() + path).openStream().readAllBytes();
    }

    public static void main(String[] arguments) throws Exception {
        DATABASE.setJdbcUrl("jdbc:h2:mem:shop");
        DATABASE.setMaximumPoolSize(4);
        DATABASE.setConnectionTimeout(600_000);
        Tomcat tomcat = tomcat();
        Context context = tomcat.addContext("", new File(".").getAbsolutePath());
        Tomcat.addServlet(context, "orders", new Orders());
        context.addServletMappingDecoded("/*", "orders");
        tomcat.start();
        for (int i = 0; i < 200; i++) {
            get(tomcat, "/orders");
        }
        Fixture.ready();
        Socket[] clients = new Socket[10];
        for (int i = 0; i < clients.length; i++) {
            clients[i] = new Socket("127.0.0.1", tomcat.getConnector().getLocalPort());
            clients[i].getOutputStream().write(("GET /orders/" + i + "?leak HTTP/1.0\r\n\r\n").getBytes());
        }
        while (DATABASE.getHikariPoolMXBean().getThreadsAwaitingConnection() < 6) {
            Thread.sleep(20);
        }
        Thread.sleep(300);
        Fixture.idle();
    }
}
