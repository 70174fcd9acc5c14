import java.util.concurrent.CountDownLatch;

/** Virtual threads for Moments, forever being mounted and unmounted. Only its own frame holds each one's parcel. */
class Yielders {
    static volatile boolean done;

    /** Some of these frames stay frozen while the newer ones run. */
    static void descend(int depth) {
        if (depth > 0) {
            descend(depth - 1);
        }
        Thread.yield();
    }

    static void work(int depth, CountDownLatch started) {
        Moments.Parcel parcel = new Moments.Parcel();
        Moments.sink = parcel;
        Moments.sink = null;
        started.countDown();
        while (!done) {
            descend(depth);
        }
        Moments.sink = parcel;
    }

    static void start(int count) throws InterruptedException {
        CountDownLatch started = new CountDownLatch(count);
        // Threads that yield can starve any that are started from outside their carrier.
        Thread.ofVirtual().start(() -> {
            for (int i = 0; i < count; i++) {
                int depth = i % 4;
                Thread.ofVirtual().name("load yielding").start(() -> work(depth, started));
            }
        });
        started.await();
    }
}
