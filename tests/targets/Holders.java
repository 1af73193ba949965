// A JVM target with memory in many kinds of holder. It answers each command with one line:
//   fill KIND COUNT   adds to a holder
//   drop KIND         lets go of it, and answers with the bytes that a collection then frees
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;

public class Holders {
    // JVMTI numbers an interface's fields before those of its classes.
    interface Limits {
        Object FIRST = new Object(), SECOND = new Object();
    }

    static class Session {
        byte[] payload = new byte[200];
        List<String> trail = new ArrayList<>();
    }

    static class Part implements Limits {
        Object spare = new Object();
    }

    static class Server extends Part implements Limits {
        List<byte[]> pages = new ArrayList<>();
    }

    static class Audit {
        long[] stamps = new long[8];
    }

    static class Oldest extends Audit {}

    static class Watcher extends WeakReference<Object> implements Limits {
        Watcher(Object referent) {
            super(referent);
        }
    }

    public static class Plugin implements Runnable {
        static int[] TABLE = new int[50000];

        public void run() {}
    }

    static class PluginLoader extends ClassLoader {
        Runnable start() throws Exception {
            byte[] code = Holders.class.getResourceAsStream("Holders$Plugin.class").readAllBytes();
            return (Runnable) defineClass(null, code, 0, code.length).getConstructor().newInstance();
        }
    }

    static final Map<String, Session> SESSIONS = new ConcurrentHashMap<>();
    static final List<Object> WATCHERS = new ArrayList<>();
    static final Server SERVER = new Server();
    static final LinkedList<Audit> AUDIT = new LinkedList<>();
    static final List<Runnable> LISTENERS = new ArrayList<>();
    static final ThreadLocal<byte[]> BUFFER = new ThreadLocal<>();
    static final List<Thread> WORKERS = new ArrayList<>();
    static SoftReference<byte[]> thumbnails;
    static WeakReference<byte[]> faint;

    static void handle(CountDownLatch started) {
        byte[] request = new byte[100000];
        started.countDown();
        try {
            Thread.sleep(Long.MAX_VALUE);
        } catch (InterruptedException dropped) {
            java.lang.ref.Reference.reachabilityFence(request);
        }
    }

    static void startWorker() throws Exception {
        CountDownLatch started = new CountDownLatch(1);
        Thread worker = new Thread(() -> handle(started), "worker-" + WORKERS.size());
        worker.setDaemon(true);
        WORKERS.add(worker);
        worker.start();
        started.await();
    }

    static void addSession() {
        Session session = new Session();
        session.trail.add("secret page " + SESSIONS.size());
        SESSIONS.put("secret key " + SESSIONS.size(), session);
        if (SESSIONS.size() % 2 == 0 && WATCHERS.size() < 1000)
            WATCHERS.add(new Watcher(session));
    }

    static void fill(String kind, int count) throws Exception {
        switch (kind) {
        case "sessions": while (count-- > 0) addSession(); break;
        case "pages": while (count-- > 0) SERVER.pages.add(new byte[100 + SERVER.pages.size() % 12000 / 50]); break;
        case "page": SERVER.pages.add(SERVER.pages.size() / 2, new byte[count]); break;
        case "audit": for (int i = 0; i < count; i++) AUDIT.add(i == count / 2 ? new Oldest() : new Audit()); break;
        case "plugins": while (count-- > 0) LISTENERS.add(new PluginLoader().start()); break;
        case "buffer": BUFFER.set(new byte[count]); break;
        case "workers": while (count-- > 0) startWorker(); break;
        case "thumbnails": thumbnails = new SoftReference<>(new byte[count]); break;
        case "faint": faint = new WeakReference<>(new byte[count]); break;
        case "rising": for (int i = 0; i < count; i++) WATCHERS.add(new short[i / 10000 * 4]); break;
        default: throw new IllegalArgumentException(kind);
        }
    }

    static void drop(String kind) throws Exception {
        switch (kind) {
        case "sessions": SESSIONS.clear(); break;
        case "pages": SERVER.pages = null; break;
        case "audit": AUDIT.clear(); break;
        case "plugins": LISTENERS.clear(); break;
        case "buffer": BUFFER.remove(); break;
        case "workers":
            for (Thread worker : WORKERS) {
                worker.interrupt();
                worker.join();
            }
            break;
        case "thumbnails": thumbnails = null; break;
        default: throw new IllegalArgumentException(kind);
        }
    }

    // As of the end of a collection, so that what is allocated afterwards does not count.
    static long liveBytes() {
        System.gc();
        long bytes = 0;
        for (var pool : ManagementFactory.getMemoryPoolMXBeans())
            bytes += pool.getCollectionUsage() == null ? 0 : pool.getCollectionUsage().getUsed();
        return bytes;
    }

    static String obey(String[] words) throws Exception {
        if (words[0].equals("fill"))
            fill(words[1], Integer.parseInt(words[2]));
        if (!words[0].equals("drop"))
            return "done";
        liveBytes();
        long before = liveBytes();
        drop(words[1]);
        return Long.toString(before - liveBytes());
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;)
            System.out.println(obey(line.split(" ")));
    }
}
