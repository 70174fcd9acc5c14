/** Leaves the address of a dead object all over its stack, and then waits in a native method. */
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
        Fixture.idle();
    }
}
