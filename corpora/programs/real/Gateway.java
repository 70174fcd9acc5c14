import io.netty.buffer.*;
import java.util.*;

/** Never releases its pooled Netty buffers. */
public class Gateway {
    static final List<ByteBuf> UNSENT = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 1536; i++) {
            UNSENT.add(PooledByteBufAllocator.DEFAULT.directBuffer(64 << 10).writeZero(64 << 10));
        }
        Fixture.fact("direct", PooledByteBufAllocator.DEFAULT.metric().usedDirectMemory());
        Fixture.idle();
    }
}
