import java.util.LinkedList;

/** Heaps of unusual shapes, for tests and the benchmark. */
public class Shapes {
    static Object kept;

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("arrays")) {
            Object[] references = new Object[50_000_000];
            java.util.Arrays.fill(references, "one");
            byte[] bytes = new byte[400_000_000];
            java.util.Arrays.fill(bytes, (byte) 'x');
            kept = new Object[] {references, bytes};
        } else {
            LinkedList<Integer> list = new LinkedList<>();
            for (int i = 0; i < 10_000_000; i++) {
                list.add(i);
            }
            kept = list;
        }
        Fixture.ready();
    }
}
