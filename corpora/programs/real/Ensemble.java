import java.io.File;
import java.net.InetSocketAddress;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

/** A healthy ZooKeeper on loopback, with a client. */
public class Ensemble {
    public static void main(String[] arguments) throws Exception {
        System.setProperty("zookeeper.forceSync", "no");
        System.setProperty("zookeeper.preAllocSize", "1024");
        ServerCnxnFactory server = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 10);
        server.startup(new ZooKeeperServer(new File("data"), new File("data"), 2000));
        ZooKeeper client = new ZooKeeper("127.0.0.1:" + server.getLocalPort(), 30_000, event -> {});
        for (int i = 0; i < 2000; i++) {
            client.create("/node-" + i, new byte[4000], ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT);
        }
        Fixture.idle();
    }
}
