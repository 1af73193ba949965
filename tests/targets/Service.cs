// Service.exe RATE WORD...: serves RATE requests a second, by the clock, until its input ends.
// Each request leaves 100,000 bytes of garbage. With `leak` it loses 10,000 bytes, and with `sessions` it keeps
// 20,000 for 300 requests, which is long enough to be promoted.
#pragma warning disable 414 // a field that is only assigned
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Threading;

static class Service {
    static readonly List<byte[]> lost = new List<byte[]>();
    static readonly byte[][] sessions = new byte[1200][];
    static volatile object page;

    // Arrays of 5,000 bytes begin in the nursery; larger ones would not.
    static void Serve(string[] words, int number) {
        for (int i = 0; i < 20; i++)
            page = new byte[5000];
        for (int i = 0; i < 2 && Array.IndexOf(words, "leak") >= 0; i++)
            lost.Add(new byte[5000]);
        for (int i = 0; i < 4 && Array.IndexOf(words, "sessions") >= 0; i++)
            sessions[(4 * number + i) % sessions.Length] = new byte[5000];
    }

    static void ServeForEver(int rate, string[] words) {
        var clock = Stopwatch.StartNew();
        for (int served = 0;; Thread.Sleep(10))
            while (served < clock.Elapsed.TotalSeconds * rate)
                Serve(words, served++);
    }

    static void Main(string[] args) {
        new Thread(() => ServeForEver(int.Parse(args[0]), args)) { IsBackground = true }.Start();
        Console.WriteLine("ready");
        Console.In.ReadToEnd();
    }
}
