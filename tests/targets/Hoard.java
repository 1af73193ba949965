// A JVM target. It takes commands on its standard input, and answers each with one line.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Map;

public class Hoard {
    static class Base {
        long serial;
        int hidden = -1;
    }

    enum Colour { RED }

    static class Session extends Base {
        String user;
        byte[] token = {1, -2, 3};
        int hidden = 2;
        double ratio = 0.1;
        char mark = '\u00e9';
        boolean open = true;
        Colour colour = Colour.RED;
        Integer boxed = 1234;
        Object nothing;
    }

    static class Local {}

    static class Faint {}

    static class Crumb {
        long a, b;
    }

    static class Link {
        Link next;
        Object load;
    }

    static class Tail {}

    static class Late {
        int answer = 42;
    }

    static class Wide {
        int \ud835\udd04 = 1;
    }

    static final Map<Long, Session> CACHE = new HashMap<>();
    static final ArrayList<Object> BALLAST = new ArrayList<>();
    static WeakReference<Object> weak;
    static Link chain;
    static Class<?> unlinked;
    static volatile Object sink;

    static void leak(int count) {
        for (int i = 0; i < count; i++) {
            Session session = new Session(); // @session
            session.serial = CACHE.size();
            session.user = "\u03a9 \ud83d\ude00 \u001b[2J";
            CACHE.put(session.serial, session);
        }
    }

    static void churn(int count, int depth) {
        if (depth > 0) {
            churn(count, depth - 1);
            return;
        }
        for (int i = 0; i < count; i++)
            sink = new Crumb(); // @crumb
        sink = null;
    }

    static void link(int count) {
        chain = new Link();
        chain.load = new Tail();
        for (int i = 0; i < count; i++) {
            Link link = new Link();
            link.next = chain;
            chain = link;
        }
    }

    static void weaken() {
        weak = new WeakReference<>(new Faint());
    }

    static void obey(String[] words) throws Exception {
        int count = words.length > 1 ? Integer.parseInt(words[1]) : 0;
        switch (words[0]) {
        case "leak": leak(count); break;
        case "churn": churn(count, words.length > 2 ? Integer.parseInt(words[2]) : 0); break;
        case "link": link(count); break;
        case "load": unlinked = Class.forName("Hoard$Late", false, Hoard.class.getClassLoader()); break;
        case "use": BALLAST.add(new Late()); break;
        case "wide": BALLAST.add(new Wide()); break;
        case "weaken": weaken(); break;
        case "clear": CACHE.clear(); break;
        case "gc": System.gc(); break;
        case "native": BALLAST.add(java.nio.ByteBuffer.allocateDirect(count)); break;
        case "block": BALLAST.add(new byte[count]); break;
        case "crumbs": while (count-- > 0) BALLAST.add(new Crumb()); break;
        case "ping": break;
        default: throw new IllegalArgumentException(words[0]);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Local local = new Local();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;) { // @wait
            obey(line.split(" "));
            System.out.println("done");
        }
        sink = local;
    }
}
