// A web application that leaves its class loader behind at each redeploy: with -Dleak=registry through a
// listener, and with -Dleak=hook through a shutdown hook. /drop undoes that, and gives the bytes that are freed.
package shop;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.HashMap;
import java.util.Map;
import shared.Registry;

public class Catalog extends HttpServlet {
    static final Map<String, byte[]> PAGES = new HashMap<>();

    static class Listener implements Runnable {
        public void run() {}
    }

    public void init() {
        for (int i = 0; i < 5000; i++)
            PAGES.put("page " + i, new byte[500]);
        if (System.getProperty("leak").equals("registry")) {
            Registry.LISTENERS.add(new Listener());
        } else {
            Thread hook = new Thread(new Listener());
            Runtime.getRuntime().addShutdownHook(hook);
            Registry.HOOKS.add(new java.lang.ref.WeakReference<>(hook));
        }
    }

    static long liveBytes() {
        System.gc();
        System.gc();
        long bytes = 0;
        for (var pool : ManagementFactory.getMemoryPoolMXBeans())
            bytes += pool.getCollectionUsage() == null ? 0 : pool.getCollectionUsage().getUsed();
        return bytes;
    }

    static long drop() {
        long before = liveBytes();
        Registry.LISTENERS.clear();
        for (var hook : Registry.HOOKS)
            Runtime.getRuntime().removeShutdownHook(hook.get());
        return before - liveBytes();
    }

    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        response.getWriter().print(request.getPathInfo().equals("/drop") ? drop() : "ready");
    }
}
