/** Starts and ends threads without pause, and has names that are awkward to show. */
public class Restless {
    static class Größe世 {}

    static final Object ODD = new Größe世();
    static final java.nio.ByteBuffer BUFFER = java.nio.ByteBuffer.allocateDirect(3 << 20);

    public static void main(String[] arguments) throws Exception {
        Fixture.hold("</script><img src=x onerror=document.title='broken'>\u202e", ODD, Thread.State.WAITING);
        Fixture.start("starter", new Stacks.Task() {
            void work() throws Exception {
                while (true) {
                    Fixture.start("brief", new Thread()).join();
                }
            }
        });
        Fixture.idle();
    }
}
