import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Hangs in the way that its argument names. */
public class Hangs {
    static final ReentrantLock GATE = new ReentrantLock();
    static final ReentrantReadWriteLock TABLE = new ReentrantReadWriteLock();
    static final Object LEDGER = new Object();
    static final Semaphore TICKETS = new Semaphore(1);
    static final Semaphore WORK = new Semaphore(0);
    static final BlockingQueue<Object> OUTBOX = new ArrayBlockingQueue<>(1);
    static final CountDownLatch STAGED = new CountDownLatch(1);
    static final ExecutorService BILLING = pool("billing", 2);
    static final ExecutorService MAILING = pool("mailing", 1);
    static volatile int sink;
    static volatile Thread other;

    static class Base {
        static {
            staged();
            new Derived();
        }
    }

    static class Derived extends Base {
        static int id = Integer.parseInt("1");
    }

    static class Handle {
        @Override
        protected void finalize() {
            Fixture.park();
        }
    }

    static ExecutorService pool(final String name, int size) {
        return Executors.newFixedThreadPool(size, new ThreadFactory() {
            int next;

            public Thread newThread(Runnable work) {
                return new Thread(work, name + "-" + next++);
            }
        });
    }

    static void staged() {
        try {
            STAGED.await();
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static int grind(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) {
            for (int j = 0; j < n; j++) {
                sum = sum * 31 + (i ^ j);
            }
        }
        return sum;
    }

    static void serve() throws InterruptedException {
        TICKETS.acquire();
        try {
            Thread.sleep(Long.MAX_VALUE);
        } finally {
            TICKETS.release();
        }
    }

    static void act(String role) throws Exception {
        switch (role) {
            case "lock": GATE.lock(); break;
            case "read": TABLE.readLock().lock(); break;
            case "write": TABLE.writeLock().lock(); break;
            case "staged": staged(); break;
            case "park": Fixture.park(); break;
            case "ledger": synchronized (LEDGER) { sink++; } break;
            case "read in ledger": synchronized (LEDGER) { staged(); act("read"); } break;
            case "join in ledger": synchronized (LEDGER) { staged(); other.join(); } break;
            case "get in ledger": synchronized (LEDGER) { BILLING.submit(task("ledger")).get(); } break;
            case "sleep in ledger": synchronized (LEDGER) { Thread.sleep(Long.MAX_VALUE); } break;
            case "base": new Base(); break;
            case "derived": sink = Derived.id; break;
            case "bill": BILLING.submit(task("")).get(); break;
            case "mail": MAILING.submit(task("")).get(); break;
            case "latch":
                final CountDownLatch done = new CountDownLatch(1);
                BILLING.execute(new Runnable() {
                    public void run() {
                        done.countDown();
                    }
                });
                done.await();
                break;
            case "serve": serve(); break;
            case "put": OUTBOX.put(role); break;
            case "grind": sink = grind(2_000_000_000); break;
            case "collect": staged(); Thread.sleep(1000); System.gc(); break;
            case "await work": while (true) { WORK.acquire(); sink++; }
            case "take": while (true) { OUTBOX.take(); }
        }
    }

    /** Takes the steps that commas divide. */
    static Callable<Object> task(final String steps) {
        return new Callable<Object>() {
            public Object call() throws Exception {
                for (String step : steps.split(",")) {
                    act(step);
                }
                return null;
            }
        };
    }

    static Thread start(String name, String steps) throws InterruptedException {
        Thread thread = Fixture.start(name, new FutureTask<>(task(steps)));
        thread.join(60);
        return thread;
    }

    static void crowd(String name, String steps) throws InterruptedException {
        for (int i = 0; i < 3; i++) {
            start(name + "-" + i, steps);
        }
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "dead-owner": start("departed", "lock").join(); crowd("writer", "lock"); break;
            case "dead-reader": start("departed", "read").join(); crowd("writer", "write"); break;
            case "read-lock":
                start("bystander", "read,park");
                start("reader", "read,staged,ledger");
                start("clerk", "read in ledger");
                start("writer", "write");
                break;
            case "upgrade": start("upgrader", "read,write"); break;
            case "class-init": start("first", "base"); start("second", "derived"); break;
            case "join": start("parent", "join in ledger"); other = start("child", "ledger"); break;
            case "future": start("asker", "get in ledger"); break;
            case "starved-pool": BILLING.submit(task("staged,bill")); BILLING.submit(task("staged,bill")); break;
            case "starved-latch": BILLING.submit(task("staged,latch")); BILLING.submit(task("staged,latch")); break;
            case "starved-pair":
                BILLING.submit(task("staged,mail"));
                BILLING.submit(task("staged,mail"));
                MAILING.submit(task("staged,bill"));
                break;
            case "monitor": start("sleeper", "sleep in ledger"); crowd("teller", "ledger"); break;
            case "leaked-lock": BILLING.submit(task("lock")).get(); start("late", "lock"); break;
            case "semaphore": start("served", "serve"); crowd("guest", "serve"); break;
            case "full-queue": OUTBOX.put(""); crowd("producer", "put"); break;
            case "finalizer":
                for (int i = 0; i < 100; i++) {
                    new Handle();
                }
                System.gc();
                break;
            case "safepoint":
                for (int i = 0; i < 30_000; i++) {
                    sink = grind(20);
                }
                start("collector", "collect");
                start("grinder", "staged,grind");
                Fixture.ready();
                break;
            case "idle":
                crowd("signalled", "await work");
                crowd("consumer", "take");
                crowd("gated", "park");
                for (int i = 0; i < 5; i++) {
                    BILLING.submit(task("park"));
                }
                start("patient", "bill");
                MAILING.submit(task("")).get();
                new java.util.Timer();
                break;
        }
        STAGED.countDown();
        Thread.sleep(300);
        Fixture.idle();
    }
}
