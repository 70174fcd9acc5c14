import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.ReentrantLock;

/** Holds objects in the way that its argument names, none of which is a plain field. */
public class Holders {
    static class Connection {
        static volatile boolean stuck;
        final byte[] buffer = new byte[10_000];

        @Override
        protected void finalize() {
            if (stuck) {
                Fixture.park();
            }
        }
    }

    public static class Token {}

    public static class Library {
        static final long[] TABLE = new long[7654];

        public static void touch() {}
    }

    public static class Client {
        public Client() {
            Library.touch();
        }
    }

    /** It keeps no reference to the loader that it borrows from, so only the VM knows of the dependency. */
    static class Borrower extends URLClassLoader {
        final WeakReference<ClassLoader> lender;

        Borrower(URL[] path, ClassLoader lender) {
            super(path, null);
            this.lender = new WeakReference<>(lender);
        }

        @Override
        protected Class<?> findClass(String name) throws ClassNotFoundException {
            return name.endsWith("Library") ? lender.get().loadClass(name) : super.findClass(name);
        }
    }

    static final Map<Integer, Connection> OPEN = new HashMap<>();
    static final FutureTask<Object> NEVER_RUN = new FutureTask<>(new Thread(), null);
    static final ReentrantLock QUIET = new ReentrantLock();
    static Object client;

    /** Makes a Token in each of three JNI frames, one inside the other, and then calls `rest`. */
    static native void nest(Class<?> token);

    static void rest() throws Exception {
        Fixture.idle();
    }

    static void borrow() throws Exception {
        URL[] path = {Holders.class.getProtectionDomain().getCodeSource().getLocation()};
        ClassLoader lender = new URLClassLoader(path, null);
        client = new Borrower(path, lender).loadClass("Holders$Client").newInstance();
        lender.hashCode();
    }

    static void queue() throws InterruptedException {
        QUIET.lock();
        for (int i = 0; i < 3; i++) {
            Fixture.await(Fixture.start("customer " + i, new Runnable() {
                public void run() {
                    try {
                        NEVER_RUN.get();
                    } catch (InterruptedException | ExecutionException e) {
                        throw new AssertionError(e);
                    }
                }
            }), Thread.State.WAITING);
        }
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "finalizable":
                for (int i = 0; i < 2000; i++) {
                    OPEN.put(i, new Connection());
                }
                Fixture.ready();
                Connection.stuck = true;
                OPEN.clear();
                System.gc();
                break;
            case "jni":
                System.load(arguments[1]);
                nest(Token.class);
                break;
            case "borrowed":
                borrow();
                break;
            default:
                queue();
        }
        Fixture.idle();
    }
}
