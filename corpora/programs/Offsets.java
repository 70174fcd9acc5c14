import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import sun.misc.Unsafe;

/** Reports where the JVM keeps each field of the classes that a command names. */
public class Offsets {
    public static void main(String[] arguments) throws Exception {
        Unsafe unsafe = Fixture.unsafe();
        // These load a few hundred more classes.
        java.util.logging.Logger.getLogger("").getHandlers();
        String.format("%tc %,.2f", new java.util.Date(), 1.5);
        javax.net.ssl.SSLContext.getDefault();
        while (true) {
            for (String name : Fixture.ready().split(" ")) {
                for (Field field : Class.forName(name, false, null).getDeclaredFields()) {
                    try {
                        boolean isStatic = Modifier.isStatic(field.getModifiers());
                        long offset = isStatic ? unsafe.staticFieldOffset(field) : unsafe.objectFieldOffset(field);
                        Fixture.fact(name + "#" + field.getName(), offset);
                    } catch (UnsupportedOperationException ofRecords) {
                        Fixture.fact("record", name);
                    }
                }
            }
        }
    }
}
