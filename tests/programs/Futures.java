import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;

/** Queues 400 futures at once. With a count under 3, Java 17 starts a thread for each in place of using its pool. */
public class Futures {
    public static void main(String[] arguments) {
        var queued = new CountDownLatch(1);
        var futures = new CompletableFuture<?>[400];
        try {
            for (int i = 0; i < futures.length; i++)
                futures[i] = CompletableFuture.runAsync(() -> {
                    while (queued.getCount() > 0) java.util.concurrent.locks.LockSupport.parkNanos(20_000_000);
                });
        } finally {
            queued.countDown();
        }
        CompletableFuture.allOf(futures).join();
        System.out.println("done");
    }
}
