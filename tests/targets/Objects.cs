// A Mono program that allocates known objects. It answers each line of its input.
#pragma warning disable 414, 649 // fields that only meminspect reads
using System;
using System.Collections.Generic;
using System.Net;
using System.Net.Sockets;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Shop {
    enum Colour { Red, Green }
    struct Point { public int x, y; }
    class Item { public long number; }
    class Order : Item {
        public string note;
        public double price;
        public bool paid;
        public Colour colour;
        public Point at;
        public Order next;
    }
    class Scrap { public long a, b; }
    class Leaf { }
    class Shared { }
    class Guest { }
    class Made { }
    class Mortal { ~Mortal() { } }
    class Stuck {
        public static readonly ManualResetEvent entered = new ManualResetEvent(false),
                                                released = new ManualResetEvent(false);
        ~Stuck() { entered.Set(); released.WaitOne(); }
    }

    static class Program {
        static readonly Dictionary<int, Order> orders = new Dictionary<int, Order>();
        static readonly List<byte[]> arrays = new List<byte[]>();
        static object sink;
        static volatile bool churning;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Keep(int count) {
            for (int i = 0; i < count; i++) {
                int number = orders.Count;
                orders[number] = new Order { // @order
                    number = number, note = "née \U0001F600", price = 2.5, paid = true, colour = Colour.Green,
                    at = new Point { x = 3, y = -4 } };
            }
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Drop(int count) {
            for (int i = 0; i < count; i++)
                sink = new Scrap();
            sink = null;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Recurse(int depth) {
            if (depth > 0)
                return Recurse(depth - 1) + 1;
            sink = new Leaf();
            return 0;
        }

        // Mono takes any word on a stack for a reference, so this leaves none behind on ours.
        static void Aside(ThreadStart work) {
            var thread = new Thread(work);
            thread.Start();
            thread.Join();
        }

        static void Share(int count) {
            var threads = new Thread[4];
            for (int i = 0; i < threads.Length; i++) {
                threads[i] = new Thread(() => {
                    for (int n = 0; n < count; n++)
                        sink = n % 2 == 0 ? (object)new Shared() : new byte[200];
                });
                threads[i].Start();
            }
            foreach (var thread in threads)
                thread.Join();
        }

        // Keeps a changing table of arrays, and ends the program if one is damaged.
        static void Churn() {
            var table = new int[20000][];
            for (int n = 0; churning; n = (n + 7) % table.Length) {
                if (table[n] != null && table[n][table[n].Length - 1] != n)
                    Environment.Exit(9);
                table[n] = new int[1 + n % 60];
                table[n][table[n].Length - 1] = n;
            }
        }

        static void Visit() { sink = new Guest(); }

        // Code that Mono frees again: domains, and methods that are made at run time.
        static void Unload(int count) {
            for (int i = 0; i < count; i++) {
                var domain = AppDomain.CreateDomain("guest");
                domain.DoCallBack(Visit);
                AppDomain.Unload(domain);
                var method = new DynamicMethod("made" + i, typeof(object), Type.EmptyTypes, typeof(Program), true);
                var code = method.GetILGenerator();
                code.Emit(OpCodes.Newobj, typeof(Made).GetConstructor(Type.EmptyTypes));
                code.Emit(OpCodes.Ret);
                sink = ((Func<object>)method.CreateDelegate(typeof(Func<object>)))();
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }

        [System.Runtime.InteropServices.DllImport("libc")]
        static extern int prctl(int option, long a, long b, long c, long d);

        [System.Runtime.InteropServices.DllImport("libc")]
        static extern int malloc_trim(long pad);

        // Is nearly always inside a lock of malloc's when a collection suspends it.
        static void Trim() {
            while (churning)
                malloc_trim(0);
        }

        static void CollectOften() {
            for (; churning; Thread.Sleep(1))
                GC.Collect(0);
        }

        [System.Runtime.InteropServices.DllImport("libc")]
        static extern IntPtr malloc(long size);

        [System.Runtime.InteropServices.DllImport("libc")]
        static extern void free(IntPtr block);

        // Blocks too large for a thread's cache, so that each takes the arena's lock.
        static void Allocate() {
            for (long n = 0; churning; n++)
                free(malloc(2000 + n % 50000));
        }

        // Major collections back to back. Now and then one wakes the finalizer.
        static void CollectAlways() {
            for (int n = 0; churning; n++) {
                sink = n % 16 == 0 ? new Mortal() : null;
                GC.Collect();
            }
        }

        // 32 MiB of resident arrays of one size.
        static void Hoard(int bytes) {
            for (int i = 0; i < (32 << 20) / bytes; i++) {
                var array = new byte[bytes];
                for (int at = 0; at < bytes; at += 64)
                    array[at] = 1;
                arrays.Add(array);
            }
        }

        [System.Runtime.InteropServices.DllImport("libc")]
        static extern IntPtr mmap(long address, long size, int protection, int flags, int fd, long offset);

        static void MapResident(int bytes) {
            const int READ_WRITE = 3, PRIVATE_ANONYMOUS_POPULATE = 0x8022;
            mmap(0, bytes, READ_WRITE, PRIVATE_ANONYMOUS_POPULATE, -1, 0);
        }

        static void Stick() {
            Aside(() => new Stuck());
            while (!Stuck.entered.WaitOne(10))
                GC.Collect();
        }

        // Starts the thread pool's I/O selector.
        static void Listen() {
            var listener = new TcpListener(IPAddress.Loopback, 0);
            listener.Start();
            listener.BeginAcceptSocket(result => { }, listener);
        }

        static string Obey(string verb, int count) {
            switch (verb) {
            case "keep": Aside(() => Keep(count)); break;
            case "drop": Aside(() => Drop(count)); break;
            case "clear": orders.Clear(); arrays.Clear(); break;
            case "hoard": Aside(() => Hoard(count)); break;
            case "reserve": arrays.Add(new byte[count]); break;
            case "map": MapResident(count); break;
            case "share": Share(count); break;
            case "recurse": for (int depth = 1; depth <= count; depth++) Recurse(depth); break;
            case "collect": GC.Collect(count); break;
            case "churn":
                churning = true;
                for (int i = 0; i < count; i++)
                    new Thread(Churn).Start();
                break;
            case "contend":
                churning = true;
                new Thread(Trim).Start();
                new Thread(CollectOften).Start();
                break;
            case "storm":
                churning = true;
                foreach (var work in new ThreadStart[] { Trim, Allocate, CollectAlways })
                    new Thread(work).Start();
                break;
            case "stick": Stick(); break;
            case "unstick": Stuck.released.Set(); break;
            case "listen": Listen(); break;
            case "unload": Unload(count); break;
            case "environment":
                return Environment.GetEnvironmentVariable("MEMINSPECT_MONO") + "|" +
                       Environment.GetEnvironmentVariable("LD_PRELOAD");
            }
            return "done";
        }

        static void Main() {
            const int PR_SET_PTRACER = 0x59616d61;
            prctl(PR_SET_PTRACER, -1, 0, 0, 0);
            Console.WriteLine("ready");
            for (string line; (line = Console.ReadLine()) != null;) {
                string[] words = line.Split(' ');
                Console.WriteLine(Obey(words[0], words.Length > 1 ? int.Parse(words[1]) : 0));
            }
            churning = false;
        }
    }
}
