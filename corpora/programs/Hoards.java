import java.lang.reflect.Field;
import java.net.*;
import java.nio.*;
import java.util.*;
import java.util.zip.Deflater;

/** Holds memory outside the heap, in the way that its argument names. */
public class Hoards {
    public static class Plugin {
        static final byte[] TABLE = new byte[100];
    }

    static class Handle {
        long address;
    }

    static final List<Object> STREAMS = new ArrayList<>(), BUFFERS = new ArrayList<>(), HANDLES = new ArrayList<>();

    static long allocate(long size) throws Exception {
        long address = Fixture.unsafe().allocateMemory(size);
        Fixture.unsafe().setMemory(address, size, (byte) 1);
        return address;
    }

    static void hoardNative() throws Exception {
        for (int i = 0; i < 200; i++) {
            Deflater deflater = new Deflater();
            deflater.setInput(new byte[70_000]);
            deflater.deflate(new byte[100]);
            STREAMS.add(deflater);
        }
        for (int i = 0; i < 8; i++) {
            ByteBuffer buffer = ByteBuffer.allocateDirect(4 << 20);
            buffer.position(4096);
            BUFFERS.add(buffer.slice());
        }
        for (int i = 0; i < 100; i++) {
            Handle handle = new Handle();
            handle.address = allocate(64);
            Fixture.unsafe().putLong(handle.address, allocate(200_000));
            HANDLES.add(handle);
        }
        for (int i = 0; i < 1000; i++) {
            allocate(12_000);
        }
        System.gc();
        for (int i = 0; i < 5; i++) {
            ByteBuffer.allocateDirect(2 << 20);
        }
        Fixture.fact("handle", ((Handle) HANDLES.get(50)).address);
    }

    public static void main(String[] arguments) throws Exception {
        URL[] home = {Hoards.class.getProtectionDomain().getCodeSource().getLocation()};
        for (int i = 0; arguments[0].equals("loaders") && i < 20; i++) {
            ClassLoader loader = new URLClassLoader(home, null);
            Class.forName("Hoards$Plugin", true, loader);
            Thread.currentThread().setContextClassLoader(loader);
            STREAMS.add(new Timer("timer-" + i, true));
            Thread.currentThread().setContextClassLoader(null);
        }
        if (arguments[0].equals("native")) {
            hoardNative();
        }
        Fixture.idle();
    }
}
