import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Virtual threads: as many parked ones as the argument says, one that runs, and some in deadlocks. */
public class Virtuals {
    static final ReentrantLock FIRST = new ReentrantLock(), SECOND = new ReentrantLock();
    static final Object LEFT = new Object(), RIGHT = new Object(), HELD = new Object(), SIGNAL = new Object();
    static volatile boolean spinning;
    static volatile long sink;

    record Parcel(int number) {}

    static int await(int depth, Parcel parcel) {
        if (depth > 0) {
            return await(depth - 1, parcel) + parcel.number();
        }
        LockSupport.park();
        return parcel.number();
    }

    /** After a pause only its newest frames are back on the carrier's stack. */
    static void spin(int depth) throws InterruptedException {
        if (depth > 0) {
            spin(depth - 1);
        }
        Thread.sleep(1);
        System.gc();
        Thread.sleep(1);
        spinning = true;
        while (true) {
            sink++;
        }
    }

    interface Work {
        void run() throws Exception;
    }

    static Thread start(String name, Work work) {
        return Thread.ofVirtual().name(name).start(() -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new AssertionError(e);
            }
        });
    }

    static void take(ReentrantLock first, ReentrantLock second) throws InterruptedException {
        first.lock();
        while (!second.isLocked()) {
            Thread.sleep(1);
        }
        second.lock();
    }

    public static void main(String[] arguments) throws Exception {
        int count = Integer.parseInt(arguments[0]);
        Thread[] parked = new Thread[count];
        for (int i = 0; i < count; i++) {
            int number = i;
            parked[i] = start("parked " + i, () -> await(3, new Parcel(number)));
            if (i == count / 2) {
                // The collector rewrites the stacks that it sees, so half are in each form.
                Fixture.await(parked[i], Thread.State.WAITING);
                System.gc();
            }
        }
        Thread one = start("one", () -> take(FIRST, SECOND)), two = start("two", () -> take(SECOND, FIRST));
        if (Runtime.version().feature() >= 24) {
            Thread left = start("left", () -> Stacks.take(LEFT, RIGHT)), right = start("right", () -> Stacks.take(RIGHT, LEFT));
            Fixture.await(start("holder", () -> {
                synchronized (HELD) {
                    synchronized (SIGNAL) {
                        SIGNAL.wait();
                    }
                }
            }), Thread.State.WAITING);
            Fixture.await(left, Thread.State.BLOCKED);
            Fixture.await(right, Thread.State.BLOCKED);
        }
        for (Thread thread : parked) {
            while (thread.getState() != Thread.State.WAITING) {
                Thread.sleep(1);
            }
        }
        Fixture.await(one, Thread.State.WAITING);
        Fixture.await(two, Thread.State.WAITING);
        while (true) {
            Fixture.ready();
            start("spinner", () -> spin(30));
            while (!spinning) {
                Thread.sleep(5);
            }
        }
    }
}
