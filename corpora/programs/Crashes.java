import java.util.ArrayList;
import java.util.List;
import sun.misc.Unsafe;

/** Dies in the way that its first argument names, once it is told to. */
public class Crashes {
    static Unsafe unsafe;
    static final List<long[]> HOARD = new ArrayList<>();

    static native void inNative(String how, long address);

    static void poke(long address) {
        unsafe.putInt(address, 42);
    }

    static void relay(long address, String note) {
        poke(address);
    }

    public static void main(final String[] arguments) throws Exception {
        unsafe = Fixture.unsafe();
        final long good = unsafe.allocateMemory(8);
        Fixture.ready();
        Fixture.start("victim", new Runnable() {
            public void run() {
                switch (arguments[0]) {
                    case "compiled":
                        for (int i = 0; i < 100_000; i++) {
                            relay(good, "warm");
                        }
                        relay(0x1234, "last words");
                        break;
                    case "interpreted":
                        relay(0x1234, "last words");
                        break;
                    case "heap":
                        while (true) {
                            HOARD.add(new long[100_000]);
                        }
                    default:
                        System.load(arguments[1]);
                        inNative(arguments[0], 0x1234);
                }
            }
        }).join();
    }
}
