import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Threads that never rest, so that a stop finds them in prologues, stubs, adapters and the interpreter. */
public class Busy {
    interface Step {
        long take(long seed) throws Exception;
    }

    static volatile long sink;

    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    /** Tests tell the JVM never to compile this, so that calls cross between the interpreter and compiled code. */
    static long slow(long a, int b, Object c) {
        return a + fibonacci(b);
    }

    static final Step[] STEPS = {
        new Step() {
            public long take(long seed) {
                return fibonacci(12);
            }
        },
        new Step() {
            public long take(long seed) {
                long sum = 0;
                for (int i = 0; i < 20; i++) {
                    sum += slow(seed, i & 3, this);
                }
                return sum;
            }
        },
        new Step() {
            final long[] from = new long[1000], to = new long[1000];

            public long take(long seed) {
                System.arraycopy(from, 0, to, 1, 900);
                return System.nanoTime() + (long) Math.sin(seed);
            }
        },
        new Step() {
            public synchronized long take(long seed) {
                Map<String, List<Long>> map = new HashMap<>();
                for (int i = 0; i < 4; i++) {
                    map.put("key" + i, new ArrayList<Long>());
                }
                return map.size();
            }
        },
        new Step() {
            public long take(long seed) throws Exception {
                try {
                    return seed % 50 == 4 ? Long.parseLong("x") : 0;
                } catch (NumberFormatException e) {
                    return 1;
                }
            }
        },
    };

    static void spin() throws Exception {
        for (long i = 0; true; i++) {
            sink = STEPS[(int) (i % STEPS.length)].take(i);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 2; i++) {
            Fixture.start("busy " + i, new Stacks.Task() {
                void work() throws Exception {
                    spin();
                }
            });
        }
        Thread.sleep(100);
        Fixture.idle();
    }
}
