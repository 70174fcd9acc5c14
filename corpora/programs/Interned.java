import java.util.ArrayList;
import java.util.List;

/** Interns as many strings as its argument says, and some that are hard to print. A second makes it exit. */
public class Interned {
    static final String[] ODD = {
        "odd:caf\u00e9", "odd:\u4e16\u754c", "odd:\ud83d\ude00", "odd:\ud800 alone", "odd:nul\u0000nul",
        "odd:two\nlines", "odd:\u001b[2J", "odd:back\\slash \"quoted\"",
    };
    static final List<String> KEPT = new ArrayList<>();

    static void intern(int count) {
        for (int i = 0; i < count; i++) {
            KEPT.add(new StringBuilder("order-").append(KEPT.size()).toString().intern());
        }
    }

    public static void main(String[] arguments) throws Exception {
        intern(Integer.parseInt(arguments[0]));
        while (arguments.length == 1) {
            switch (Fixture.ready()) {
                case "drop":
                    KEPT.subList(KEPT.size() - 500, KEPT.size()).clear();
                    System.gc();
                    break;
                case "more":
                    intern(1000);
                    break;
                case "collide":
                    // "Aa" and "BB" have one hash, so these all share a bucket until the JVM rehashes.
                    for (int i = 0; i < 2048; i++) {
                        String bits = Integer.toBinaryString(2048 + i).substring(1);
                        KEPT.add(bits.replace("0", "Aa").replace("1", "BB").intern());
                    }
                    System.gc();
                    break;
                default:
                    intern(400_000);
            }
        }
    }
}
