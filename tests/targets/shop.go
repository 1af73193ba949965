// A Go service whose memory is known. Each input line is a command, answered by "done". With shop_profile.go it can
// write its own heap profile; without, the linker switches the profile off.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
)

type session struct{ token [4096]byte }

var (
	catalog  [][]byte
	sessions []*session
	recent   [64][]byte
	never    = make(chan int)
	commands = map[string]func(argument string){}
)

func newPage() []byte {
	return make([]byte, 64<<10) // @newPage
}

//go:noinline
func loadCatalog() {
	for i := 0; i < 1024; i++ {
		page := newPage() // @loadCatalog
		for at := 0; at < len(page); at += 4096 {
			page[at] = 1
		}
		catalog = append(catalog, page)
	}
}

//go:noinline
func openSession() {
	sessions = append(sessions, &session{token: [4096]byte{1}}) // @openSession
}

//go:noinline
func render(request int) {
	recent[request%len(recent)] = []byte(strings.Repeat("x", 16<<10))
}

func awaitReply() {
	<-never // @awaitReply
}

//go:noinline
func askBackend() {
	go awaitReply() // @askBackend
}

func repeat(count int, work func()) {
	for i := 0; i < count; i++ {
		work()
	}
}

// Makes garbage for ever, and does `work` 100 times a second.
func serve(work func()) {
	request := 0
	for range time.Tick(10 * time.Millisecond) {
		repeat(8, func() { render(request); request++ })
		work()
	}
}

func report() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fmt.Println(stats.HeapInuse, stats.StackInuse, stats.HeapIdle-stats.HeapReleased, runtime.NumGoroutine())
}

func main() {
	fmt.Println("ready")
	for in := bufio.NewScanner(os.Stdin); in.Scan(); fmt.Println("done") {
		switch word, argument, _ := strings.Cut(in.Text(), " "); word {
		case "catalog":
			loadCatalog()
		case "sessions":
			repeat(8192, openSession)
		case "ask":
			repeat(10000, askBackend)
		case "drop":
			catalog, sessions = nil, nil
		case "gc":
			repeat(2, runtime.GC)
		case "stats":
			report()
		case "serve":
			go serve(func() {})
		case "leak":
			go serve(func() { repeat(10, openSession) })
		case "strand":
			go serve(func() { repeat(5, askBackend) })
		default:
			commands[word](argument)
		}
	}
}
