/** Threads that leave the addresses of dead objects on their stacks, and then wait. */
public class Litter {
    static class Scrap {}

    static void scatter(int depth, Scrap a, Scrap b, Scrap c, Scrap d, Scrap e, Scrap f, Scrap g, Scrap h) {
        if (depth > 0) {
            scatter(depth - 1, a, b, c, d, e, f, g, h);
        }
    }

    static void litter() {
        Scrap it = new Scrap();
        scatter(100, it, it, it, it, it, it, it, it);
    }

    /** Once this is compiled in the middle of its loop, nothing uses its arguments any more. */
    static void spin(Scrap a, Scrap b, Scrap c) throws InterruptedException {
        for (long i = 0, last = 200_000; i <= last; i++) {
            if (i == last) {
                Thread.sleep(Long.MAX_VALUE);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread sleeper = Fixture.start("sleeper", new Stacks.Task() {
            void work() throws Exception {
                // The first call links the method, which takes much stack.
                Thread.sleep(0);
                litter();
                Thread.sleep(Long.MAX_VALUE);
            }
        });
        Fixture.await(sleeper, Thread.State.TIMED_WAITING);
        Fixture.await(Fixture.start("spinner", new Stacks.Task() {
            void work() throws Exception {
                // This local puts the arguments at an odd word, below which a compiled frame is aligned.
                int none = 0;
                Thread.sleep(none);
                spin(new Scrap(), new Scrap(), new Scrap());
            }
        }), Thread.State.TIMED_WAITING);
        Fixture.idle();
    }
}
