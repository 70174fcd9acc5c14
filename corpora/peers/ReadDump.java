import java.io.File;
import org.graalvm.visualvm.lib.jfluid.heap.GCRoot;
import org.graalvm.visualvm.lib.jfluid.heap.Heap;
import org.graalvm.visualvm.lib.jfluid.heap.HeapFactory;
import org.graalvm.visualvm.lib.jfluid.heap.Instance;
import org.graalvm.visualvm.lib.jfluid.heap.JavaClass;
import org.graalvm.visualvm.lib.jfluid.heap.ThreadObjectGCRoot;

/** Prints what VisualVM's library finds in a heap dump of Leaks. */
public class ReadDump {
    public static void main(String[] arguments) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(arguments[0]));
        for (JavaClass type : heap.getAllClasses()) {
            if (type.getName().contains("Leaks") || type.getName().contains("Lambda")) {
                System.out.println("instances " + type.getName() + " " + type.getInstancesCount());
            }
        }
        for (String path : new String[] {"Leaks$Cache.ENTRIES", "Leaks.DIAMOND", "Leaks.COPIES", "Leaks.SHARED"}) {
            String[] parts = path.split("\\.");
            Instance value = (Instance) heap.getJavaClassByName(parts[0]).getValueOfStaticField(parts[1]);
            System.out.println("retained " + path + " " + value.getRetainedSize());
        }
        Instance order = heap.getJavaClassByName("Leaks$Order").getInstances().get(0);
        System.out.println("order " + order.getValueOfField("id") + " " + order.isGCRoot());
        for (GCRoot root : heap.getGCRoots()) {
            if (root instanceof ThreadObjectGCRoot) {
                for (StackTraceElement frame : ((ThreadObjectGCRoot) root).getStackTrace()) {
                    if (frame.getClassName().startsWith("Leaks")) {
                        System.out.println("frame " + frame);
                    }
                }
            }
        }
    }
}
