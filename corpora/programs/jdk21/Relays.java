import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.locks.LockSupport;

/** Virtual threads that have returned part of the way, so that the rest of their stack is left in an older chunk. */
public class Relays {
    /** It is only ever an operand that waits for a call to return. */
    static class Pending {}

    static class Passed {}

    interface Relay {
        Object pass(Passed passed, long kind, int depth, int rest) throws Throwable;
    }

    static final Relay RELAY = Relays::pass;
    static MethodHandle handle;

    static Object pass(Passed passed, long kind, int depth, int rest) throws Throwable {
        if (depth == 0) {
            LockSupport.park();
        } else {
            java.util.List.of(new Pending(), kind == 0 ? pass(new Passed(), kind, depth - 1, rest)
                    : kind == 1 ? RELAY.pass(new Passed(), kind, depth - 1, rest)
                    : (Object) handle.invokeExact(new Passed(), kind, depth - 1, rest));
        }
        passed = null;
        if (depth == rest) {
            Thread.sleep(Long.MAX_VALUE);
        }
        return "";
    }

    public static void main(String[] arguments) throws Exception {
        handle = MethodHandles.lookup().findStatic(Relays.class, "pass",
                MethodType.methodType(Object.class, Passed.class, long.class, int.class, int.class));
        Thread[] threads = new Thread[30];
        for (int i = 0; i < threads.length; i++) {
            int kind = i % 3, rest = 1 + i / 3;
            threads[i] = Fixture.await(Virtuals.start("relay " + i, () -> {
                try {
                    pass(null, kind, 20, rest);
                } catch (Throwable e) {
                    throw new AssertionError(e);
                }
            }), Thread.State.WAITING);
        }
        System.gc();
        for (Thread thread : threads) {
            LockSupport.unpark(thread);
            Fixture.await(thread, Thread.State.TIMED_WAITING);
        }
        Fixture.idle();
    }
}
