import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;

/** Leaks in the way that its argument names, beside a few objects whose retained sizes are known. */
public class Leaks {
    static class Session {
        final byte[] data = new byte[1000];
    }

    static class Cache {
        static final Map<String, Session> ENTRIES = new HashMap<>();
    }

    static class Pair {
        Object left, right;

        Pair(Object left, Object right) {
            this.left = left;
            this.right = right;
        }
    }

    static class Order {
        long id = 0x1122334455667788L;
    }

    public static class Plugin {
        static final List<long[]> TABLES = new ArrayList<>();

        public Plugin() {
            for (int i = 0; i < 100; i++) {
                TABLES.add(new long[1000]);
            }
        }
    }

    static final List<Object> BY_TIME = new ArrayList<>(), BY_USER = new ArrayList<>(), LISTENERS = new ArrayList<>();
    static final List<Object> QUEUE = new LinkedList<>();
    static final ThreadLocal<List<Session>> CONTEXT = new ThreadLocal<>();
    static final Object SHARED = new long[5000];
    static final Pair DIAMOND = diamond();
    static final Object KEPT_WEAKLY = new int[7777];
    static final WeakReference<Object> WEAK = new WeakReference<>(KEPT_WEAKLY);
    static final SoftReference<Object> SOFT = new SoftReference<Object>(new int[8888]);
    static final String[] COPIES = new String[500];
    static String secret = new StringBuilder("hunter2-").append("swordfish").toString();

    static Pair diamond() {
        Object bottom = new long[1000];
        return new Pair(new Pair(bottom, SHARED), new Pair(bottom, null));
    }

    static void checkout() {
        Order order = new Order();
        Fixture.park();
        System.out.println(order);
    }

    static void leak(String kind) throws Exception {
        URL[] path = {Leaks.class.getProtectionDomain().getCodeSource().getLocation()};
        for (int i = 0; i < 20_000; i++) {
            if (kind.equals("map")) {
                Cache.ENTRIES.put("session-" + i, new Session());
            } else if (kind.equals("list")) {
                QUEUE.add(new Session());
            } else if (kind.equals("many")) {
                Session session = new Session();
                BY_TIME.add(session);
                BY_USER.add(session);
            } else if (kind.equals("loaders") && i < 25) {
                LISTENERS.add(new URLClassLoader(path, null).loadClass("Leaks$Plugin").newInstance());
            } else if (kind.equals("thread-local") && i < 40) {
                Fixture.await(Fixture.start("pooled " + i, new Runnable() {
                    public void run() {
                        CONTEXT.set(new ArrayList<Session>());
                        while (CONTEXT.get().size() < 500) {
                            CONTEXT.get().add(new Session());
                        }
                        Fixture.park();
                    }
                }), Thread.State.WAITING);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        leak(arguments[0]);
        for (int i = 0; i < COPIES.length; i++) {
            COPIES[i] = new String("the same text, again".toCharArray());
        }
        Fixture.await(Fixture.start("cashier", new Runnable() {
            public void run() {
                checkout();
            }
        }), Thread.State.WAITING);
        while (true) {
            Fixture.ready();
            SOFT.clear();
        }
    }
}
