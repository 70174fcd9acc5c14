import java.time.*;
import java.util.*;

/** Values of the kinds that Java 7 lacks. */
public class Modern {
    record Booking(LocalDate day, Optional<String> note, Optional<String> none, Instant made, ZonedDateTime starts, Duration takes) {}

    static final Booking BOOKING = new Booking(
        LocalDate.of(2024, 2, 29), Optional.of("window"), Optional.empty(), Instant.ofEpochSecond(1_700_000_000),
        ZonedDateTime.of(2024, 2, 29, 9, 30, 15, 0, ZoneId.of("Europe/Paris")), Duration.ofMinutes(90));

    public static void main(String[] arguments) throws Exception {
        Fixture.idle();
    }
}
