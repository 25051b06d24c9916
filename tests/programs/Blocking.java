import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/** Eight tasks in the common pool that wait for each other. */
public class Blocking {
    public static void main(String[] arguments) throws InterruptedException {
        var started = new CountDownLatch(8);
        for (int i = 0; i < 8; i++)
            CompletableFuture.runAsync(() -> {
                started.countDown();
                while (started.getCount() > 0) java.util.concurrent.locks.LockSupport.parkNanos(10_000_000);
            });
        System.exit(started.await(Long.parseLong(arguments[0]), TimeUnit.SECONDS) ? 0 : 1);
    }
}
