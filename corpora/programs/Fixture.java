import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.util.concurrent.CountDownLatch;
import sun.misc.Unsafe;

/** How a test program tells a test what it knows. Written for Java 7, like all programs in this folder. */
final class Fixture {
    private static final BufferedReader COMMANDS = new BufferedReader(new InputStreamReader(System.in));
    private static final CountDownLatch NEVER = new CountDownLatch(1);

    static void fact(String name, Object value) {
        System.out.println("fact " + name + " " + value);
    }

    /** Waits for the test's next command. The program ends when the test does. */
    static String ready() throws IOException {
        System.out.println("ready");
        String command = COMMANDS.readLine();
        if (command == null) {
            Runtime.getRuntime().halt(0);
        }
        return command;
    }

    static void idle() throws IOException {
        while (true) {
            ready();
        }
    }

    static void park() {
        try {
            NEVER.await();
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static Thread start(String name, Runnable task) {
        Thread thread = new Thread(task, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** Waits until a thread has been in a state long enough to have settled there. */
    static Thread await(Thread thread, Thread.State state) throws InterruptedException {
        for (int seen = 0; seen < 5; seen = thread.getState() == state ? seen + 1 : 0) {
            Thread.sleep(2);
        }
        return thread;
    }

    /** Starts a thread that takes a lock and keeps it. */
    static Thread hold(String name, final Object lock, Thread.State state) throws InterruptedException {
        return await(start(name, new Runnable() {
            public void run() {
                synchronized (lock) {
                    park();
                }
            }
        }), state);
    }

    static Unsafe unsafe() throws ReflectiveOperationException {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        return (Unsafe) field.get(null);
    }
}
