// A Mono program whose memory has known holders. `fill HOLDER MEGABYTES` fills one, and `free HOLDER` lets it go
// and answers with the bytes that the collector got back.
#pragma warning disable 67, 414, 649 // fields that only meminspect reads
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

class Session {
    public string user;
    public byte[] cart = new byte[900];
}
class Page { public byte[] body = new byte[1000]; }
class Job { public long a, b, c, d, e, f; }
class Listener {
    readonly byte[] buffer = new byte[10000];
    public void Hear() { GC.KeepAlive(buffer); }
}
class Server {
    public ConcurrentDictionary<string, Page> Pages { get; set; }
    public List<Job> done = new List<Job>();
}
static class Pool<T> { public static List<T> Idle; }
struct Pair { public long tag; public List<Page> pages; }

static class Shop {
    static Dictionary<string, Session> Sessions;
    static readonly Server server = new Server();
    static LinkedList<Job> Queue;
    static Pair pair;
    static event Action Changed;
    static ConditionalWeakTable<object, List<Page>> Notes;
    static readonly object noteKey = new object();
    static readonly List<WeakReference> Watched = new List<WeakReference>();
    static byte[][] Sizes;
    [ThreadStatic] static List<Page> scratch;
    static ThreadLocal<List<Page>> Mine;
    static GCHandle handle, pinned;
    static Thread worker;
    static readonly SemaphoreSlim started = new SemaphoreSlim(0), dismissed = new SemaphoreSlim(0);

    static List<Page> Pages(int bytes) {
        var pages = new List<Page>();
        while (pages.Count < bytes / 1000)
            pages.Add(new Page());
        return pages;
    }

    static void StartWorker(Func<object> work) {
        worker = new Thread(() => {
            object held = work();
            started.Release();
            dismissed.Wait();
            GC.KeepAlive(held);
        }) { Name = "worker-3", IsBackground = true };
        worker.Start();
        started.Wait();
    }

    static void Fill(string holder, int bytes) {
        switch (holder) {
        case "static":
            Sessions = new Dictionary<string, Session>();
            for (int i = 0; i < bytes / 1000; i++) {
                Sessions["secret-key-" + i] = new Session { user = "secret-user-" + i };
                if (i % 10 == 0)
                    Watched.Add(new WeakReference(Sessions["secret-key-" + i]));
            }
            break;
        case "property":
            server.Pages = new ConcurrentDictionary<string, Page>();
            foreach (Page page in Pages(bytes))
                server.Pages["secret-" + server.Pages.Count] = page;
            break;
        case "list":
            Queue = new LinkedList<Job>();
            while (Queue.Count < bytes / 112)
                Queue.AddLast(new Job());
            break;
        case "event":
            for (int i = 0; i < bytes / 10000; i++)
                Changed += new Listener().Hear;
            break;
        case "generic": Pool<Page>.Idle = Pages(bytes); break;
        case "struct": pair.pages = Pages(bytes); break;
        case "table": (Notes = new ConditionalWeakTable<object, List<Page>>()).Add(noteKey, Pages(bytes)); break;
        case "handle": handle = GCHandle.Alloc(Pages(bytes)); break;
        case "pinned": pinned = GCHandle.Alloc(new long[bytes / 8], GCHandleType.Pinned); break;
        case "stack": StartWorker(() => Pages(bytes)); break;
        case "local": StartWorker(() => { scratch = Pages(bytes); return null; }); break;
        case "slot": StartWorker(() => { Mine = new ThreadLocal<List<Page>> { Value = Pages(bytes) }; return null; }); break;
        case "closure":
            List<Page> captured = Pages(bytes);
            Changed += () => GC.KeepAlive(captured);
            break;
        case "sizes": // three large arrays among many
            Sizes = new byte[30000][];
            for (int i = 0; i < Sizes.Length; i++)
                Sizes[i] = new byte[i % 10000 == 9999 ? bytes + i + 1 : i % 100];
            break;
        }
    }

    static void Free(string holder) {
        switch (holder) {
        case "static": Sessions = null; break;
        case "property": server.Pages = null; break;
        case "list": Queue = null; break;
        case "event": case "closure": Changed = null; break;
        case "generic": Pool<Page>.Idle = null; break;
        case "struct": pair.pages = null; break;
        case "table": Notes = null; break;
        case "handle": handle.Free(); break;
        case "pinned": pinned.Free(); break;
        case "slot": Mine.Dispose(); goto default;
        default: dismissed.Release(); worker.Join(); break;
        }
    }

    static long Used() {
        for (int i = 0; i < 2; i++) {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
        return GC.GetTotalMemory(true);
    }

    // Mono takes any word on a stack for a reference, so this leaves none behind on ours.
    static void Aside(ThreadStart work) {
        var thread = new Thread(work);
        thread.Start();
        thread.Join();
    }

    static void Main() {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;) {
            string[] words = line.Split();
            long before = Used();
            if (words[0] == "fill")
                Aside(() => Fill(words[1], int.Parse(words[2]) * 1000000));
            else if (words[0] == "free")
                Aside(() => Free(words[1]));
            Console.WriteLine(before - Used());
        }
    }
}
