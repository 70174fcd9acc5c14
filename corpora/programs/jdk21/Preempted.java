/** Virtual threads that the VM unmounts: at a monitor from JDK 24, and at a class's initialisation from JDK 26. */
public class Preempted {
    static final class Local {
        int uses;
    }

    static final class Operand {}

    static final class Slow {
        static {
            Fixture.park();
        }

        static void take(Operand operand) {}
    }

    static final Object HELD = new Object();
    static final Object OPEN = new Object();

    static void enter(Object lock) {
        Local local = new Local();
        synchronized (lock) {
            local.uses++;
        }
        last = local;
    }

    static volatile Local last;

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 30_000; i++) {
            enter(OPEN);
        }
        last = null;
        Fixture.hold("holder", HELD, Thread.State.WAITING);
        for (int i = 0; i < 50; i++) {
            Fixture.await(Thread.ofVirtual().name("blocked").start(() -> enter(HELD)), Thread.State.BLOCKED);
        }
        Fixture.await(Fixture.start("initializer", () -> Slow.take(null)), Thread.State.WAITING);
        for (int i = 0; i < Integer.parseInt(arguments[0]); i++) {
            Thread.ofVirtual().name("latecomer").start(() -> Slow.take(new Operand()));
        }
        Thread.sleep(500);
        Fixture.idle();
    }
}
