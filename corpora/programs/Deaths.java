import java.io.RandomAccessFile;
import java.nio.*;
import java.nio.channels.FileChannel;
import java.util.*;

/** Dies, once it is told to, of a cause that is more than a signal. */
public class Deaths {
    static class Order {
        Object customer = new Object();
    }

    static final List<Object> HOARD = new ArrayList<>();
    static Order order;

    static native int descend(int depth);

    static native void freeTwice();

    static native int peek(ByteBuffer buffer, int offset);

    public static void main(String[] arguments) throws Exception {
        Fixture.ready();
        switch (arguments[0]) {
            case "overflow": System.load(arguments[1]); descend(0); break;
            case "double-free": System.load(arguments[1]); freeTwice(); break;
            case "shrunken-file":
                System.load(arguments[1]);
                RandomAccessFile file = new RandomAccessFile("segment.dat", "rw");
                MappedByteBuffer map = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 1 << 20);
                file.setLength(4096);
                peek(map, 8192);
                break;
            case "compiler":
                for (int i = 0; ; i++) {
                    String.format("%d %s", i, new TreeMap<>(Collections.singletonMap(i, i)));
                }
            case "bad-reference":
                order = new Order();
                long offset = Fixture.unsafe().objectFieldOffset(Order.class.getDeclaredField("customer"));
                Fixture.unsafe().putInt(order, offset, 0x00123457);
                System.gc();
                break;
            default:
                try {
                    while (true) {
                        HOARD.add(arguments[0].equals("direct") ? ByteBuffer.allocateDirect(1 << 20) : new long[100_000]);
                    }
                } catch (OutOfMemoryError error) {
                    HOARD.clear();
                    HOARD.add(error);
                }
        }
        Fixture.idle();
    }
}
