import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Uses a method handle, for which old JDKs make anonymous classes, and names some classes that only look like those. */
public class Adapters {
    static class $$Lambda$1 {}

    public static void main(String[] arguments) throws Throwable {
        MethodHandles.lookup().findVirtual(String.class, "length", MethodType.methodType(int.class)).invoke("text");
        Class<?>[] classes = {Class.forName("java.lang.invoke.LambdaForm$Name"), $$Lambda$1.class};
        for (Class<?> type : classes) {
            Fixture.fact("class" + type.hashCode(), type.getName());
        }
        Fixture.idle();
    }
}
