import java.io.*;
import java.util.*;

/** Keeps some exceptions, and prints copies of them. Printing fills a stack trace in, so those kept stay as the VM made them. */
public class Throwers {
    static final List<Throwable> KEPT = new ArrayList<>();

    static void descend(int depth) throws IOException {
        if (depth == 0) {
            throw new FileNotFoundException("ledger.db");
        }
        descend(depth - 1);
    }

    static Throwable make() {
        try {
            descend(70);
        } catch (IOException cause) {
            Throwable error = new IllegalStateException("cannot settle", cause);
            error.addSuppressed(new IOException("cannot close"));
            return error;
        }
        throw new AssertionError();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 3; i++) {
            KEPT.add(make());
        }
        try (PrintWriter file = new PrintWriter("trace.txt")) {
            KEPT.get(0).printStackTrace(file);
        }
        Thread swallower = new Thread() {
            public void run() {
                try {
                    Integer.parseInt("swallowed");
                } catch (NumberFormatException e) {
                    Fixture.fact("swallowed", true);
                }
            }
        };
        swallower.start();
        swallower.join();
        Fixture.idle();
    }
}
