import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** A heap with a little of everything: old and young, live and dead, tiny and humongous. */
public class Population {
    static class Small {}

    static class Node {
        Node next;
        long id;
    }

    static class Late {
        int number;
    }

    static final List<Object> KEPT = new ArrayList<>();
    static Node chain;
    static Object garbage;

    static void populate(int nodes) {
        Random random = new Random(1);
        for (int i = 0; i < nodes; i++) {
            Node node = new Node();
            node.next = chain;
            node.id = i;
            chain = node;
            if (i % 10 == 0) {
                KEPT.add(new Small());
                KEPT.add(new short[random.nextInt(300)]);
                garbage = new double[random.nextInt(50)];
            }
        }
        KEPT.add(new long[700_001]);
        KEPT.add(new Node[300_000]);
        KEPT.add(new float[70_000]);
    }

    public static void main(String[] arguments) throws Exception {
        populate(200_000);
        // Freeing some of the old generation leaves holes in it.
        System.gc();
        for (int i = 1; i < KEPT.size(); i += 6) {
            KEPT.set(i, null);
        }
        System.gc();
        for (int i = 0; i < 4; i++) {
            Fixture.await(Fixture.start("allocator " + i, new Runnable() {
                public void run() {
                    Late[] mine = new Late[250];
                    for (int j = 0; j < mine.length; j++) {
                        mine[j] = new Late();
                    }
                    synchronized (KEPT) {
                        KEPT.add(mine);
                    }
                    Fixture.park();
                }
            }), Thread.State.WAITING);
        }
        Fixture.idle();
    }
}
