import java.util.Random;

/** Keeps a known population while threads allocate as fast as they can. On a command, it also collects. */
public class Churn {
    static volatile Object sink;

    public static void main(String[] arguments) throws Exception {
        Population.populate(50_000);
        System.gc();
        for (int i = 0; i < 2; i++) {
            final Random random = new Random(i);
            // Some new objects stay alive for a while, so that a walk that skips any is found out.
            final Object[] recent = new Object[4000];
            Fixture.start("churner " + i, new Runnable() {
                public void run() {
                    for (int count = 0; ; count++) {
                        int roll = random.nextInt(4000);
                        sink = roll == 0 ? new int[random.nextInt(300_000)]
                                : roll < 1000 ? new byte[roll]
                                : roll < 2000 ? new Object[roll % 40]
                                : Integer.toString(roll);
                        if (count % 8 == 0) {
                            recent[(count >>> 3) % recent.length] = new Object();
                        }
                    }
                }
            });
        }
        Fixture.ready();
        Fixture.start("collector", new Runnable() {
            public void run() {
                while (true) {
                    System.gc();
                }
            }
        });
        Fixture.idle();
    }
}
