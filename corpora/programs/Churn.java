import java.util.Random;

/** Keeps a known population while threads allocate as fast as they can. */
public class Churn {
    static volatile Object sink;

    public static void main(String[] arguments) throws Exception {
        Population.populate(50_000);
        System.gc();
        for (int i = 0; i < 2; i++) {
            final Random random = new Random(i);
            Fixture.start("churner " + i, new Runnable() {
                public void run() {
                    while (true) {
                        int roll = random.nextInt(4000);
                        sink = roll == 0 ? new int[random.nextInt(300_000)]
                                : roll < 1000 ? new byte[roll]
                                : roll < 2000 ? new Object[roll % 40]
                                : Integer.toString(roll);
                    }
                }
            });
        }
        Fixture.idle();
    }
}
