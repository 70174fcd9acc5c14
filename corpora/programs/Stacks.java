import java.util.concurrent.locks.ReentrantLock;

/** Threads that rest in each kind of frame and each kind of wait, and two deadlocks. */
public class Stacks {
    static class Point {
        int x, y;
    }

    static final Object MONITOR = new Object(), FIRST = new Object(), SECOND = new Object(), MIXED = new Object();
    static final ReentrantLock LOCK = new ReentrantLock(), QUIET = new ReentrantLock();
    static volatile int sink;
    static volatile boolean resting;
    static volatile Integer boxed = 1234;

    static class Shape {
        int sides() {
            return 3;
        }
    }

    static class Square extends Shape {
        int sides() {
            return 4;
        }
    }

    /** Tests keep this from being inlined, so that taking the new branch leaves its callers compiled. */
    static void rest(boolean forGood) throws InterruptedException {
        Thread.sleep(forGood ? 1_000_000_000L : 0);
    }

    static int inner(String order, long total, double rate, boolean forGood) throws InterruptedException {
        Point point = new Point();
        point.x = order.length();
        int spent = order.hashCode();
        sink = spent;
        rest(forGood);
        return point.x + (int) (total * rate) + order.length();
    }

    static int outer(String order, Integer boxed, Shape shape, boolean forGood) throws InterruptedException {
        synchronized (shape) {
            return inner(order, 1L << 40, 2.5, forGood) + boxed + shape.sides();
        }
    }

    static abstract class Task implements Runnable {
        abstract void work() throws Exception;

        public void run() {
            try {
                work();
            } catch (Exception e) {
                throw new AssertionError(e);
            }
        }
    }

    static void take(Object first, Object second) throws InterruptedException {
        synchronized (first) {
            Thread.sleep(200);
            synchronized (second) {
                sink++;
            }
        }
    }

    static void recurse(int depth) throws InterruptedException {
        if (depth == 0) {
            rest(true);
        }
        recurse(depth - 1);
    }

    static class Initializer {
        static {
            Fixture.park();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread hot = Fixture.start("hot", new Task() {
            void work() throws Exception {
                Shape shape = new Shape();
                for (int i = 0; true; i++) {
                    resting = i == 60_000;
                    sink += outer("order-7", boxed, shape, resting);
                }
            }
        });
        Fixture.start("left", new Task() {
            void work() throws Exception {
                take(FIRST, SECOND);
            }
        });
        Thread right = Fixture.start("right", new Task() {
            void work() throws Exception {
                take(SECOND, FIRST);
            }
        });
        Fixture.start("has lock", new Task() {
            void work() throws Exception {
                LOCK.lock();
                take(new Object(), MIXED);
            }
        });
        Thread hasMonitor = Fixture.start("has monitor", new Task() {
            void work() throws Exception {
                synchronized (MIXED) {
                    Thread.sleep(200);
                    LOCK.lock();
                }
            }
        });
        Fixture.start("waiter \u001b[31m", new Task() {
            void work() throws Exception {
                QUIET.lock();
                synchronized (MONITOR) {
                    MONITOR.wait();
                }
            }
        });
        Fixture.start("initializer", new Task() {
            void work() throws Exception {
                Stacks.class.getDeclaredMethod("initialize").invoke(null);
            }
        });
        for (int i = 0; i < (arguments.length > 0 ? Integer.parseInt(arguments[0]) : 3); i++) {
            Fixture.start("deep " + i, new Task() {
                void work() throws Exception {
                    recurse(20);
                }
            });
        }
        while (!resting) {
            Thread.sleep(10);
        }
        Fixture.await(hot, Thread.State.TIMED_WAITING);
        Fixture.await(right, Thread.State.BLOCKED);
        Fixture.await(hasMonitor, Thread.State.WAITING);
        Thread.sleep(300);
        while (true) {
            // A second kind of shape undoes what the compiler assumed of the resting frames.
            Class.forName(Fixture.ready());
        }
    }

    static void initialize() {
        new Initializer();
    }
}
