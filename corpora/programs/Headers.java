import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import sun.misc.Unsafe;

/** An object in each lock state, with the mark words, hashes and offsets that the JVM itself reports. */
public class Headers {
    static class One {
        Object only;
    }

    static class Base {
        byte aByte = -7;
        long aLong = 1L << 40;
    }

    static class Mixed extends Base {
        static short counter = 321;
        boolean aBoolean = true;
        char aChar = '\u4e16';
        short aShort = -300;
        int anInt = 123456;
        float aFloat = 1.5f;
        double aDouble = Double.NaN;
        String text = "field text";
        java.util.List<String> generic;
        int[][] grid = {{1}, {2, 3}};
    }

    static class Rebiased {}

    static class Revoked {}

    static Object plain = new One(), hashed = new One(), held = new One(), hashedHeld = new One();
    static Object contended = new One(), waitedOn = new One(), released = new One(), aged = new One();
    static Object expired = new Rebiased(), voided = new Revoked();
    static String[] three = new String[3];
    static Mixed mixed = new Mixed();

    /** Has another thread lock objects that are biased toward this one. Enough of that, and the JVM acts in bulk. */
    static void revoke(final Object[] objects) throws InterruptedException {
        Runnable lockEach = new Runnable() {
            public void run() {
                for (Object object : objects) {
                    synchronized (object) {}
                }
            }
        };
        lockEach.run();
        Fixture.start("revoker", lockEach).join();
    }

    public static void main(String[] arguments) throws Exception {
        Fixture.fact("hash.hashed", System.identityHashCode(hashed));
        Fixture.fact("hash.hashedHeld", System.identityHashCode(hashedHeld));
        Fixture.fact("hash.contended", System.identityHashCode(contended));
        Fixture.hold("holder", held, Thread.State.WAITING);
        Fixture.hold("hash holder", hashedHeld, Thread.State.WAITING);
        Fixture.hold("winner", contended, Thread.State.WAITING);
        Fixture.hold("loser", contended, Thread.State.BLOCKED);
        Fixture.await(Fixture.start("waiter", new Runnable() {
            public void run() {
                synchronized (waitedOn) {
                    try {
                        waitedOn.wait();
                    } catch (InterruptedException e) {
                        throw new AssertionError(e);
                    }
                }
            }
        }), Thread.State.WAITING);

        synchronized (released) {}
        synchronized (expired) {}
        synchronized (voided) {}
        for (int round = 0; round < 6; round++) {
            Object[] rebiased = new Object[round == 0 ? 25 : 0], revoked = new Object[25];
            for (int i = 0; i < 25; i++) {
                revoked[i] = new Revoked();
                if (round == 0) {
                    rebiased[i] = new Rebiased();
                }
            }
            revoke(rebiased);
            revoke(revoked);
        }

        Unsafe unsafe = Fixture.unsafe();
        for (Class<?> type = Mixed.class; type != Object.class; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                boolean isStatic = Modifier.isStatic(field.getModifiers());
                Fixture.fact("offset." + field.getName(), isStatic ? unsafe.staticFieldOffset(field) : unsafe.objectFieldOffset(field));
            }
        }
        Fixture.fact("offset.three", unsafe.arrayBaseOffset(String[].class));
        while (true) {
            for (Field field : Headers.class.getDeclaredFields()) {
                Object object = field.get(null);
                long mark = unsafe.addressSize() == 8 ? unsafe.getLong(object, 0L) : unsafe.getInt(object, 0L) & 0xffffffffL;
                Fixture.fact("mark." + field.getName(), "0x" + Long.toHexString(mark));
            }
            Fixture.ready();
        }
    }
}
