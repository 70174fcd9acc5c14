import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;

/** Runs the H2 database on loopback, with clients that keep it busy until they are told to rest. */
public class Server {
    static volatile boolean resting;

    public static void main(String[] arguments) throws Exception {
        Class<?> type = Class.forName("org.h2.tools.Server");
        Object server = type.getMethod("createTcpServer", String[].class).invoke(null, (Object) new String[] {"-tcpPort", "0", "-ifNotExists"});
        type.getMethod("start").invoke(server);
        final String url = "jdbc:h2:tcp://127.0.0.1:" + type.getMethod("getPort").invoke(server) + "/mem:shop";
        Thread[] clients = new Thread[3];
        for (int i = 0; i < clients.length; i++) {
            final String table = "orders" + i;
            clients[i] = Fixture.start("client " + i, new Stacks.Task() {
                void work() throws Exception {
                    Connection connection = DriverManager.getConnection(url);
                    Statement sql = connection.createStatement();
                    sql.execute("create table " + table + " (id int primary key, note varchar)");
                    for (int id = 0; !resting; id++) {
                        sql.execute("merge into " + table + " values (" + id % 5000 + ", 'note " + id + "')");
                        sql.executeQuery("select count(*) from " + table + " where id < 50 and note like '%7'").close();
                    }
                    Fixture.park();
                }
            });
        }
        Thread.sleep(2000);
        Fixture.ready();
        resting = true;
        for (Thread client : clients) {
            Fixture.await(client, Thread.State.WAITING);
        }
        Fixture.idle();
    }
}
