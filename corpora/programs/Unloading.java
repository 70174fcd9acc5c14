import java.lang.management.ClassLoadingMXBean;
import java.lang.management.ManagementFactory;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;

/** Leaves dead objects of unloaded classes between live ones, as a redeployed application does. */
public class Unloading {
    public static class Guest {
        long a, b, c;
    }

    static class Host {}

    static final List<Object> KEPT = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        URL[] path = {Unloading.class.getProtectionDomain().getCodeSource().getLocation()};
        for (int loader = 0; loader < 300; loader++) {
            Class<?> guest = new URLClassLoader(path, null).loadClass("Unloading$Guest");
            for (int i = 0; i < 10; i++) {
                KEPT.add(guest.newInstance());
                KEPT.add(new Host());
                KEPT.add(new long[200]);
            }
        }
        for (int round = 0; round < 16; round++) {
            System.gc();
        }
        for (int i = 0; i < KEPT.size(); i += 3) {
            KEPT.set(i, null);
        }
        ClassLoadingMXBean classes = ManagementFactory.getClassLoadingMXBean();
        // A concurrent cycle keeps what young objects refer to, so they must grow old first.
        for (int round = 0; round < 40 && classes.getUnloadedClassCount() < 300; round++) {
            System.gc();
        }
        Thread.sleep(300);
        Fixture.fact("unloaded", classes.getUnloadedClassCount());
        // Other classes take the places of the unloaded ones.
        new Service.Plugins().define(600);
        Fixture.idle();
    }
}
