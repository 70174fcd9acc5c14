import static net.bytebuddy.matcher.ElementMatchers.named;
import static net.bytebuddy.matcher.ElementMatchers.none;

import java.lang.instrument.Instrumentation;
import net.bytebuddy.agent.builder.AgentBuilder;
import net.bytebuddy.asm.Advice;

/** Has Byte Buddy retransform its own class and one of the JDK's, while a thread rests in the old version. */
public class Monitored {
    static final String GREETING = new String("still here");
    static Instrumentation instrumentation;
    public static volatile int calls;

    public static class Counter {
        @Advice.OnMethodEnter
        static void enter() {
            calls++;
        }
    }

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    static void work(boolean forGood) {
        long[] held = new long[4321];
        if (forGood) {
            Fixture.park();
        }
        held[0]++;
    }

    public static void main(String[] arguments) throws Exception {
        Fixture.await(Fixture.start("old code", () -> work(true)), Thread.State.WAITING);
        for (int round = 0; round < 3; round++) {
            new AgentBuilder.Default()
                    .disableClassFormatChanges()
                    .with(AgentBuilder.RedefinitionStrategy.RETRANSFORMATION)
                    .ignore(none())
                    .type(named("Monitored"))
                    .transform((type, a, b, c, d) -> type.visit(Advice.to(Counter.class).on(named("work"))))
                    .installOn(instrumentation);
            instrumentation.retransformClasses(Thread.class);
        }
        work(false);
        Fixture.fact("calls", calls);
        Fixture.await(Fixture.start("new code", () -> work(true)), Thread.State.WAITING);
        Fixture.idle();
    }
}
