/** Makes identity hashes when asked, and nothing else that would draw on their generators. */
public class Hashes {
    static final Object[] FRESH = new Object[3];

    public static void main(String[] arguments) throws Exception {
        while (true) {
            for (int i = 0; i < FRESH.length; i++) {
                FRESH[i] = new Object();
                Fixture.fact("hash" + i, System.identityHashCode(FRESH[i]));
            }
            Fixture.ready();
        }
    }
}
