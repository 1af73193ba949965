// service RATE WORD...: serves RATE requests a second, by the clock, from its first line of input until the input ends.
// Each request leaves 16,000 bytes of garbage, or with `leak` loses them. With `large` it holds 64 MB throughout,
// and with `ballast` it takes as much at that first line, and never touches it.
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

var held, page []byte
var lost [][]byte

func serveForEver(rate float64, leaks bool) {
	began := time.Now()
	for served := 0.0; ; time.Sleep(5 * time.Millisecond) {
		for ; served < time.Since(began).Seconds()*rate; served++ {
			page = bytes.Repeat([]byte{1}, 16000)
			if leaks {
				lost = append(lost, page)
			}
		}
	}
}

func main() {
	rate, _ := strconv.ParseFloat(os.Args[1], 64)
	words := strings.Join(os.Args[2:], " ")
	if strings.Contains(words, "large") {
		held = bytes.Repeat([]byte{1}, 64<<20)
	}
	runtime.GC()
	fmt.Println("ready")
	input := bufio.NewReader(os.Stdin)
	input.ReadString('\n')
	if strings.Contains(words, "ballast") {
		held = make([]byte, 64<<20)
		runtime.GC()
	}
	go serveForEver(rate, strings.Contains(words, "leak"))
	fmt.Println("ok")
	io.Copy(io.Discard, input)
}
