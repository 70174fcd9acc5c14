import java.util.HashMap;
import java.util.Map;

/** A leak, and one full collection after another. Each finds garbage all through the leak, and so moves most of it. */
public class Thrash {
    static final int PARCELS = 200_000, ORDERS = 50_000, SPACERS = 2000;

    static final class Parcel {
        final byte[] body = new byte[100];
        Parcel next;
    }

    static final class Order {
        final int[] lines = new int[6];
    }

    /** One wrong reference loses the rest of a list, and its objects are so alike that a wrong one looks right. */
    static Parcel parcels;
    static final Map<Integer, Order> orders = new HashMap<Integer, Order>();
    static final Object[] spacers = new Object[SPACERS];

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < PARCELS; i++) {
            Parcel parcel = new Parcel();
            parcel.next = parcels;
            parcels = parcel;
            if (i < ORDERS) orders.put(i, new Order());
            if (i % (PARCELS / SPACERS) == 0) spacers[i / (PARCELS / SPACERS)] = new Object[] {new byte[i % 7 == 0 ? 100 : 104]};
        }
        System.gc();
        System.out.println("ready");
        System.in.read();
        System.out.println("ready");
        for (int round = 0; ; round++) {
            for (int i = round % 499; i < SPACERS; i += 499) spacers[i] = new byte[128];
            System.gc();
        }
    }
}
