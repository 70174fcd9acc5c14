import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandles;

/** Rests inside a comparator that C's qsort has called through the foreign function API. */
public class Upcall {
    static int compare(MemorySegment a, MemorySegment b) {
        try {
            Fixture.idle();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return 0;
    }

    public static void main(String[] arguments) throws Throwable {
        Linker linker = Linker.nativeLinker();
        var pointer = ValueLayout.ADDRESS;
        var comparator = FunctionDescriptor.of(ValueLayout.JAVA_INT, pointer, pointer);
        var target = MethodHandles.lookup().findStatic(Upcall.class, "compare", comparator.toMethodType());
        var signature = FunctionDescriptor.ofVoid(pointer, ValueLayout.JAVA_LONG, ValueLayout.JAVA_LONG, pointer);
        linker.downcallHandle(linker.defaultLookup().find("qsort").get(), signature)
                .invokeExact(Arena.global().allocate(8), 2L, 4L, linker.upcallStub(target, comparator, Arena.global()));
    }
}
