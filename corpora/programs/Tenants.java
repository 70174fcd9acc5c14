import java.math.BigDecimal;
import java.nio.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;

/** A cache of sessions with values of many kinds, and known waste, for questions whose answers it knows. */
public class Tenants {
    static final int SESSIONS = 3000;

    enum Plan { FREE, PRO, TEAM }

    static class Tenant {
        final String name;

        Tenant(String name) {
            this.name = name;
        }
    }

    static class Session {
        Tenant tenant;
        long seen;
        Plan plan;
        Long visits;
        String currency = new String("EUR".toCharArray());
        byte[] blob = new byte[100];
        List<String> tags = new ArrayList<>();
        long[] quota;
    }

    static class AdminSession extends Session {}

    static class Request {
        String url;
    }

    static final Map<String, Session> CACHE = new HashMap<>();
    static final List<Session> ADMINS = new LinkedList<>();
    static final Map<String, Object> VALUES = new LinkedHashMap<>();
    static final ThreadLocal<String> USER = new ThreadLocal<>();
    static final Object LOCK = new Object();

    static void fill() {
        Tenant[] tenants = {new Tenant("acme"), new Tenant("acme"), new Tenant("globex"), null};
        long[] quota = new long[50_000];
        for (int i = 0; i < SESSIONS + 500; i++) {
            Session session = new Session();
            session.tenant = tenants[i % 4];
            session.seen = 1234567890123456789L + i;
            session.plan = Plan.values()[i % 3];
            session.visits = 1000L + i;
            session.quota = quota;
            CACHE.put("s" + i % SESSIONS, session);
        }
        for (int i = 0; i < 20; i++) {
            ADMINS.add(new AdminSession());
        }
    }

    static <T extends Collection<Integer>> void collect(T collection) {
        collection.addAll(Arrays.asList(1, 2, 3));
        VALUES.put(collection.getClass().getSimpleName(), collection);
    }

    static void values() {
        collect(new ConcurrentSkipListSet<Integer>());
        collect(new ConcurrentLinkedDeque<Integer>());
        collect(new LinkedTransferQueue<Integer>());
        collect(new PriorityBlockingQueue<Integer>());
        VALUES.put("skip list", new ConcurrentSkipListMap<>(Collections.singletonMap("a.b", 1)));
        VALUES.put("enum map", new EnumMap<>(Collections.singletonMap(Plan.PRO, "yes")));
        VALUES.put("enum set", EnumSet.of(Plan.FREE, Plan.TEAM));
        ScheduledThreadPoolExecutor scheduler = new ScheduledThreadPoolExecutor(1);
        scheduler.schedule(new Thread(), 1, TimeUnit.DAYS);
        VALUES.put("schedule", scheduler.getQueue());
        VALUES.put("long text", new String(new char[500]).replace('\0', 'x'));
        VALUES.put("bytes", "GET / HTTP/1.1".getBytes());
        VALUES.put("chars", "caf\u00e9".toCharArray());
        VALUES.put("buffer", ByteBuffer.allocate(64).put("hello".getBytes()));
        VALUES.put("price", new BigDecimal("-0.0125"));
        VALUES.put("huge", new BigDecimal("123456789012345678901234567890.5"));
        VALUES.put("id", UUID.fromString("123e4567-e89b-12d3-a456-426614174000"));
        VALUES.put("date", new Date(86_400_500L));
        VALUES.put("count", new AtomicLong(7));
        VALUES.put("user", USER);
        USER.set("ada");
        AtomicReference<Object> ring = new AtomicReference<>();
        ring.set(new Object[] {ring});
        VALUES.put("ring", ring);
    }

    static void serve(Request request) {
        synchronized (LOCK) {
            Fixture.park();
            System.out.println(request);
        }
    }

    public static void main(String[] arguments) throws Exception {
        fill();
        values();
        Fixture.hold("holder", LOCK, Thread.State.WAITING);
        final Request request = new Request();
        request.url = "/checkout";
        Fixture.await(Fixture.start("exec-1", new Runnable() {
            public void run() {
                serve(request);
            }
        }), Thread.State.BLOCKED);
        Fixture.idle();
    }
}
