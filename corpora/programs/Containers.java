import java.util.*;
import java.util.concurrent.*;

/** The JDK's common collections, each holding 1, 2 and 3, or those as keys of "1", "2" and "3". */
public class Containers {
    static final List<Integer> THREE = Arrays.asList(1, 2, 3);
    static final Object[] SEQUENCES = {
        THREE, new ArrayList<>(THREE), new LinkedList<>(THREE), new Vector<>(THREE), new ArrayDeque<>(THREE),
        new PriorityQueue<>(THREE), new HashSet<>(THREE), new LinkedHashSet<>(THREE), new TreeSet<>(THREE),
        new CopyOnWriteArrayList<>(THREE), new CopyOnWriteArraySet<>(THREE), new ConcurrentLinkedQueue<>(THREE),
        new LinkedBlockingQueue<>(THREE), new LinkedBlockingDeque<>(THREE), new ArrayBlockingQueue<>(5, false, THREE),
        Collections.unmodifiableList(Collections.synchronizedList(THREE)),
        fill(new TreeMap<>(), 3).keySet(), fill(new ConcurrentSkipListMap<>(), 3).keySet(),
        fill(new IdentityHashMap<>(), 3).keySet(), fill(new WeakHashMap<>(), 3).keySet(), fill(new Hashtable<>(), 3).keySet(),
    };
    static final Object[] MAPS = {
        fill(new HashMap<>(), 3), fill(new LinkedHashMap<>(), 3), fill(new TreeMap<>(), 3), fill(new Hashtable<>(), 3),
        fill(new ConcurrentHashMap<>(), 3), fill(new WeakHashMap<>(), 3), fill(new IdentityHashMap<>(), 3),
        fill(new Properties(), 3), Collections.unmodifiableMap(fill(new HashMap<>(), 3)),
    };
    static final Object LARGE = fill(new ConcurrentHashMap<>(), 5000);
    static final Object BUILDER = new StringBuilder(100).append("caf\u00e9 \u4e16"), BOX = 2.5;
    static final List<Object> IMMUTABLE = new ArrayList<>();

    static Map<Object, Object> fill(Map<Object, Object> map, int count) {
        for (int i = 1; i <= count; i++) {
            map.put(i, String.valueOf(i));
        }
        return map;
    }

    public static void main(String[] arguments) throws Exception {
        if (Integer.parseInt(arguments[0]) >= 10) {
            for (Class<?> type : new Class<?>[] {List.class, Set.class}) {
                for (int count = 1; count <= 3; count++) {
                    IMMUTABLE.add(type.getMethod("copyOf", Collection.class).invoke(null, THREE.subList(0, count)));
                }
            }
            for (int count = 1; count <= 3; count++) {
                IMMUTABLE.add(Map.class.getMethod("copyOf", Map.class).invoke(null, fill(new HashMap<>(), count)));
            }
        }
        Fixture.idle();
    }
}
