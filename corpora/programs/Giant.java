/** An array that is larger than an HPROF record can be. */
public class Giant {
    static final long[] GIANT = new long[540_000_000];

    public static void main(String[] arguments) throws Exception {
        Fixture.idle();
    }
}
