// Service RATE WORD...: serves RATE requests a second, by the clock, until its input ends. A line forces a collection.
// Each request leaves 100,000 bytes of garbage. With `leak` it loses 10,000 bytes, and with `sessions` it keeps
// 20,000 for 300 requests, which is long enough to be promoted.
import java.util.ArrayList;
import java.util.List;

public class Service {
    static final List<byte[]> LOST = new ArrayList<>();
    static final byte[][] SESSIONS = new byte[300][];
    static volatile Object page;

    static void serve(List<String> words, int number) {
        for (int i = 0; i < 10; i++)
            page = new byte[10_000];
        if (words.contains("leak"))
            LOST.add(new byte[10_000]);
        if (words.contains("sessions"))
            SESSIONS[number % SESSIONS.length] = new byte[20_000];
    }

    static void serveForEver(int rate, List<String> words) {
        long began = System.nanoTime();
        for (int served = 0;; java.util.concurrent.locks.LockSupport.parkNanos(10_000_000))
            while (served < (System.nanoTime() - began) / 1e9 * rate)
                serve(words, served++);
    }

    public static void main(String[] args) throws Exception {
        Thread server = new Thread(() -> serveForEver(Integer.parseInt(args[0]), List.of(args)));
        server.setDaemon(true);
        server.start();
        System.out.println("ready");
        for (int letter; (letter = System.in.read()) >= 0;) {
            if (letter == '\n') {
                System.gc();
                System.out.println("done");
            }
        }
    }
}
