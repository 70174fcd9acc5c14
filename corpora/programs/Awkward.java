import java.util.concurrent.Phaser;

/** Has half a character wherever a JVM keeps text, and two threads with such names in a deadlock. */
public class Awkward {
    static final String HALF = "half \ud83d";
    static final char[] UNITS = HALF.toCharArray();
    static final Awkward ONE = new Awkward();
    static final Phaser BOTH = new Phaser(2);

    final char unit = '\udc00';

    static Thread crossing(String name, final Object first, final Object second) {
        return Fixture.start(name, new Runnable() {
            public void run() {
                synchronized (first) {
                    BOTH.arriveAndAwaitAdvance();
                    synchronized (second) {
                        Fixture.park();
                    }
                }
            }
        });
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty(HALF, HALF);
        Thread left = crossing(HALF, UNITS, ONE);
        // The kernel keeps 15 bytes of a name, which here end within a letter.
        Thread right = crossing("\u03b1\u03b2\u03b3\u03b4\u03b5\u03b6\u03b7\u03b8", ONE, UNITS);
        Fixture.await(left, Thread.State.BLOCKED);
        Fixture.await(right, Thread.State.BLOCKED);
        Fixture.idle();
    }
}
