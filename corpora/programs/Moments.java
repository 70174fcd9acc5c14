import java.net.URL;
import java.net.URLClassLoader;

/**
 * A healthy JVM whose threads are nearly always at an awkward moment. No Parcel is ever garbage, though most are often
 * held only by a register, an argument, an exception or a frame that is being replaced.
 */
public class Moments {
    public static class Guest {}

    static final class Parcel {}

    static final class Thrown extends RuntimeException {
        final Parcel parcel;

        Thrown(Parcel parcel) {
            super(null, null, false, false);
            this.parcel = parcel;
        }
    }

    /** While a field is set, the method of that name is on a stack. */
    static final class Inside {
        volatile boolean juggle, rethrow, relay;
    }

    interface Relay {
        Parcel relay(long a, long b, long c, long d, long e, long f, long g, Parcel parcel);
    }

    abstract static class Load implements Runnable {
        abstract void step() throws Exception;

        public void run() {
            try {
                while (true) {
                    step();
                }
            } catch (Exception e) {
                throw new AssertionError(e);
            }
        }
    }

    static final Inside INSIDE = new Inside();
    /** It alone owns its elements, though a thread keeps loading them. */
    static final byte[][] HOARD = new byte[64][1008];
    static final Parcel[] DECK = new Parcel[16];
    static volatile Parcel juggled = new Parcel(), thrown = new Parcel(), passed = new Parcel();
    static volatile Object nothing, sink;
    static volatile int sum;

    /** Without fast throws, the exception deoptimises this frame each time. */
    static void juggle() {
        INSIDE.juggle = true;
        Parcel held = juggled;
        juggled = null;
        try {
            nothing.hashCode();
        } catch (NullPointerException expected) {
            juggled = held;
        }
        INSIDE.juggle = false;
    }

    /** In mid-swap only a register holds one parcel, as a compressed reference. */
    static void shuffle() {
        for (int i = 0; i < DECK.length; i++) {
            int j = (i * 7 + 3) & 15;
            Parcel held = DECK[i];
            DECK[i] = DECK[j];
            DECK[j] = held;
        }
    }

    static void peek() {
        int total = 0;
        for (int i = 0; i < HOARD.length; i++) {
            total += HOARD[i].length;
        }
        sum = total;
    }

    static void fling(int depth) {
        if (depth > 0) {
            fling(depth - 1);
        }
        Thrown exception = new Thrown(thrown);
        thrown = null;
        throw exception;
    }

    static synchronized void rethrow() {
        INSIDE.rethrow = true;
        try {
            fling(3);
        } finally {
            INSIDE.rethrow = false;
        }
    }

    /** Tests tell the JVM never to compile this, so that the parcel passes through adapters. */
    static Parcel slow(long a, long b, long c, long d, long e, long f, long g, Parcel parcel) {
        return parcel;
    }

    static final Relay[] RELAYS = {
        new Relay() {
            public Parcel relay(long a, long b, long c, long d, long e, long f, long g, Parcel parcel) {
                INSIDE.relay = true;
                Parcel back = slow(g, f, e, d, c, b, a, parcel);
                INSIDE.relay = false;
                return back;
            }
        },
        new Relay() {
            public synchronized Parcel relay(long a, long b, long c, long d, long e, long f, long g, Parcel parcel) {
                return parcel;
            }
        },
        new Relay() {
            public Parcel relay(long a, long b, long c, long d, long e, long f, long g, Parcel parcel) {
                sum = (int) System.nanoTime();
                return parcel;
            }
        },
    };

    static void pass() {
        for (Relay relay : RELAYS) {
            Parcel parcel = passed;
            passed = null;
            passed = relay.relay(1, 2, 3, 4, 5, 6, 7, parcel);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < DECK.length; i++) {
            DECK[i] = new Parcel();
        }
        Fixture.start("load deoptimising", new Load() {
            void step() {
                juggle();
            }
        });
        Fixture.start("load swapping", new Load() {
            void step() {
                shuffle();
                peek();
            }
        });
        Fixture.start("load throwing", new Load() {
            void step() {
                try {
                    rethrow();
                } catch (Thrown caught) {
                    thrown = caught.parcel;
                }
            }
        });
        Fixture.start("load passing", new Load() {
            void step() {
                pass();
            }
        });
        final URL[] path = {Moments.class.getProtectionDomain().getCodeSource().getLocation()};
        Fixture.start("load unloading", new Load() {
            int rounds;

            void step() throws Exception {
                sink = new URLClassLoader(path, null).loadClass("Moments$Guest").getConstructor().newInstance();
                for (int i = 0; i < 500; i++) {
                    sink = i % 2 == 0 ? new byte[i] : new Object[2][i % 20];
                }
                if (++rounds % 200 == 0) {
                    System.gc();
                }
                Thread.sleep(1);
            }
        });
        int yielders = Integer.parseInt(arguments[0]);
        if (yielders > 0) {
            Class.forName("Yielders").getDeclaredMethod("start", int.class).invoke(null, yielders);
        }
        Thread.sleep(500);
        Fixture.fact("parcels", DECK.length + 3 + yielders);
        Fixture.idle();
    }
}
