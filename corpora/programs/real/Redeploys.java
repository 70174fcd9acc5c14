import jakarta.servlet.http.*;
import java.nio.file.*;
import java.util.*;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Tomcat reloads three applications eight times. One leaks by a ThreadLocal, one by a Timer, and one not at all. */
public class Redeploys {
    public static class App extends HttpServlet {
        static final ThreadLocal<Object> VISIT = new ThreadLocal<>();
        static final byte[] TABLE = new byte[200_000];

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) {
            if (request.getContextPath().equals("/visits")) {
                VISIT.set(new Task());
            } else if (request.getContextPath().equals("/reports")) {
                new Timer("reporter", true).schedule(new Task(), 1L << 40);
            }
        }
    }

    public static class Task extends TimerTask {
        public void run() {}
    }

    public static void main(String[] arguments) throws Exception {
        Tomcat tomcat = WebShop.tomcat();
        tomcat.getConnector().setProperty("minSpareThreads", "1");
        List<Context> contexts = new ArrayList<>();
        for (String name : List.of("visits", "reports", "clean")) {
            Path classes = Files.createDirectories(Path.of(name, "WEB-INF", "classes"));
            for (String file : List.of("Redeploys$App.class", "Redeploys$Task.class")) {
                Files.copy(Redeploys.class.getResourceAsStream(file), classes.resolve(file));
            }
            Context context = tomcat.addContext("/" + name, Path.of(name).toAbsolutePath().toString());
            context.addLifecycleListener(event -> {
                if (event.getType().equals("configure_start")) {
                    Tomcat.addServlet(context, "app", "Redeploys$App").addMapping("/*");
                }
            });
            contexts.add(context);
        }
        tomcat.start();
        for (int round = 0; round <= 8; round++) {
            for (Context context : contexts) {
                if (round > 0) {
                    context.reload();
                }
                WebShop.get(tomcat, context.getPath() + "/");
            }
        }
        Fixture.idle();
    }
}
