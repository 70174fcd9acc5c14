/** How many copies of one text does a JVM hold? */
public class Hello {
    public static void main(String[] arguments) throws Exception {
        String s1 = "Hello,World.";
        String s2 = "Hello," + "World.";
        StringBuilder sb = new StringBuilder().append("Hello,").append("World.");
        String s3 = sb.toString();
        String s4 = sb.toString().intern();
        Fixture.idle();
    }
}
