import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/**
 * A heap like a shop's, for benchmarks: customers, their orders, and the lines of those.
 * Arguments: millions of objects, and how many classes to spread one object in ten over.
 */
public class Service {
    static class Customer {
        String name;
        List<Order> orders = new ArrayList<>();
        Object extension;
    }

    static class Order {
        Long id;
        Customer customer;
        Line[] lines;
        byte[] note;
        Object extension;
    }

    static class Line {
        Product product;
        int quantity;
    }

    static class Product {
        String code;
        double price;
    }

    public static class Plugin00000 {
        long state;
    }

    static final Map<String, Customer> CUSTOMERS = new HashMap<>();

    /** Defines copies of one class under other names. */
    static class Plugins extends ClassLoader {
        Class<?>[] define(int count) throws Exception {
            byte[] buffer = new byte[4096];
            InputStream in = Service.class.getResourceAsStream("Service$Plugin00000.class");
            String image = new String(Arrays.copyOf(buffer, in.read(buffer)), "ISO-8859-1");
            Class<?>[] classes = new Class<?>[count];
            for (int i = 0; i < count; i++) {
                byte[] bytes = image.replace("Plugin00000", String.format("Plugin%05d", i + 1)).getBytes("ISO-8859-1");
                classes[i] = defineClass(null, bytes, 0, bytes.length);
            }
            return classes;
        }
    }

    public static void main(String[] arguments) throws Exception {
        long wanted = (long) (Double.parseDouble(arguments[0]) * 1e6);
        Class<?>[] plugins = new Plugins().define(Integer.parseInt(arguments[1]));
        sun.misc.Unsafe unsafe = Fixture.unsafe();
        Random random = new Random(1);
        Product[] products = new Product[10_000];
        for (int i = 0; i < products.length; i++) {
            products[i] = new Product();
            products[i].code = "SKU-" + i;
        }
        for (long made = 0; made < wanted; made += 6) {
            Customer customer = new Customer();
            customer.name = "customer-" + CUSTOMERS.size() + "@example.com";
            CUSTOMERS.put(customer.name, customer);
            for (int count = random.nextInt(6); count > 0; count--) {
                Order order = new Order();
                order.id = made;
                order.customer = customer;
                order.note = new byte[random.nextInt(100)];
                order.extension = unsafe.allocateInstance(plugins[random.nextInt(plugins.length)]);
                order.lines = new Line[1 + random.nextInt(5)];
                for (int i = 0; i < order.lines.length; i++) {
                    order.lines[i] = new Line();
                    order.lines[i].product = products[random.nextInt(products.length)];
                }
                customer.orders.add(order);
                made += 5 + order.lines.length;
            }
        }
        System.gc();
        Fixture.idle();
    }
}
