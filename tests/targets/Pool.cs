// For .NET. Each input line keeps 100 native blocks and 100 managed arrays, each of 100,000 bytes.
using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;

static class Pool
{
    static readonly List<object> kept = new List<object>();

    static void FillPool()
    {
        kept.Add(Marshal.AllocHGlobal(100000));
        var array = new byte[100000];
        Array.Fill(array, (byte)1);
        kept.Add(array);
    }

    static void Main()
    {
        Console.WriteLine("ready");
        for (; Console.ReadLine() != null; Console.WriteLine("done"))
            for (int i = 0; i < 100; i++)
                FillPool();
    }
}
