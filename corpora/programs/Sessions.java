import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;

/** A second heap for benchmarks: sessions of thirteen objects each, which share little. Argument: millions of sessions. */
public class Sessions {
    static class Session {
        String id, tenant;
        long started;
        Map<String, Object> attributes = new HashMap<>();
    }

    static final Map<String, Session> SESSIONS = new ConcurrentHashMap<>();

    public static void main(String[] arguments) throws Exception {
        Random random = new Random(2);
        String[] tenants = new String[200];
        for (int i = 0; i < tenants.length; i++) {
            tenants[i] = "tenant-" + i;
        }
        for (int i = 0; i < Double.parseDouble(arguments[0]) * 1e6; i++) {
            Session session = new Session();
            session.id = Long.toHexString(random.nextLong());
            session.tenant = tenants[random.nextInt(1 + random.nextInt(tenants.length))];
            session.started = i;
            session.attributes.put("user", "user-" + i);
            session.attributes.put("visits", 1000L + i);
            session.attributes.put("cart", new int[random.nextInt(6)]);
            SESSIONS.put(session.id, session);
        }
        System.gc();
        Fixture.idle();
    }
}
