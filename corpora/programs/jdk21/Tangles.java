import java.util.concurrent.*;
import java.util.concurrent.locks.ReentrantLock;

/** Hangs with virtual threads and CompletableFutures, in the way that its argument names. */
public class Tangles {
    static final ReentrantLock LOG = new ReentrantLock();
    static final CountDownLatch STAGED = new CountDownLatch(1);
    static final Object LEDGER = new Object();

    /** An initialiser pins its thread on every release. */
    static class First { static { Tangles.log(); } }
    static class Second { static { Tangles.log(); } }

    static void log() {
        LOG.lock();
        LOG.unlock();
    }

    static void virtual(String name, Runnable work) throws InterruptedException {
        Thread.ofVirtual().name(name).start(work).join(100);
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Hangs.pool("async", 1);
        switch (arguments[0]) {
            case "pinned" -> {
                virtual("holder", () -> { LOG.lock(); Hangs.staged(); LOG.unlock(); });
                virtual("pinned-0", First::new);
                virtual("pinned-1", Second::new);
                Hangs.STAGED.countDown();
            }
            case "dead-owner" -> {
                virtual("departed", LOG::lock);
                virtual("late", LOG::lock);
            }
            case "completable" -> Fixture.start("asker", () -> {
                synchronized (LEDGER) {
                    CompletableFuture.supplyAsync(() -> { synchronized (LEDGER) { return 1; } }, pool).thenApply(n -> n + 1).join();
                }
            });
            case "all-of" -> pool.execute(() -> CompletableFuture.allOf(
                CompletableFuture.runAsync(() -> {}, pool), CompletableFuture.runAsync(() -> {}, pool)).join());
        }
        Thread.sleep(400);
        Fixture.idle();
    }
}
