import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A small heap beside much native memory. Arguments: its megabytes, and the bytes of each direct buffer. */
public class Native {
    static final List<Object> HELD = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        long total = Long.parseLong(arguments[0]) << 20;
        int size = Integer.parseInt(arguments[1]);
        byte[] filling = new byte[Math.min(size, 1 << 20)];
        Arrays.fill(filling, (byte) 'n');
        for (long made = 0; made < total; made += size) {
            ByteBuffer buffer = ByteBuffer.allocateDirect(size);
            while (buffer.hasRemaining()) {
                buffer.put(filling, 0, Math.min(filling.length, buffer.remaining()));
            }
            HELD.add(buffer);
        }
        HELD.add(new byte[20 << 20]);
        System.gc();
        Fixture.idle();
    }
}
