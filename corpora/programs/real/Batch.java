import java.util.ArrayList;
import java.util.List;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;

/** Spark on loopback. It is healthy until it is told to run a task that collects more than the heap holds. */
public class Batch {
    static int collectAll(int seed) {
        List<long[]> rows = new ArrayList<>();
        while (true) {
            rows.add(new long[20_000 + seed]);
        }
    }

    public static void main(String[] arguments) throws Exception {
        SparkSession spark = SparkSession.builder().master("local[2]").config("spark.ui.enabled", false)
            .config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.local.dir", "spark").getOrCreate();
        for (int i = 2; i < 8; i++) {
            spark.range(200_000).selectExpr("id % " + i + " as key").groupBy("key").count().collect();
        }
        Fixture.ready();
        new JavaSparkContext(spark.sparkContext()).parallelize(List.of(1, 2), 2).map(Batch::collectAll).collect();
    }
}
