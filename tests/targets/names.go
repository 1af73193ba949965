// Each input line loses 100 C strings of 1000 bytes in sendName, but "churn" starts goroutines that call C for ever.
// "threads" makes the runtime start threads.
package main

// #include <stdlib.h>
import "C"
import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
	"unsafe"
)

//go:noinline
func sendName(name string) {
	C.CString(name) // @sendName
}

func greet() {
	sendName(strings.Repeat("a", 999)) // @greet
}

// The recursion makes stacks grow, and so move, and collections shrink them again.
func churn(depth int) {
	if depth > 0 {
		churn(depth - 1)
		return
	}
	want := strings.Repeat("b", 3000)
	text := C.CString(want)
	if C.GoString(text) != want {
		panic("a C string has changed")
	}
	C.free(unsafe.Pointer(text))
}

func churnForEver() {
	for round := 0; ; round++ {
		done := make(chan bool)
		go func(depth int) { churn(depth); done <- true }(round % 300)
		<-done
	}
}

// Each takes a thread out of use. While this sleeps the others go idle, so the next `go` statement wakes one.
func useUpThreads() {
	for i := 0; i < 20; i++ {
		go func() { runtime.LockOSThread(); select {} }()
		time.Sleep(time.Millisecond)
	}
}

func main() {
	fmt.Println("ready")
	for in := bufio.NewScanner(os.Stdin); in.Scan(); fmt.Println("done") {
		if in.Text() == "churn" {
			go churnForEver()
			go churnForEver()
			continue
		}
		if in.Text() == "threads" {
			useUpThreads()
			continue
		}
		for i := 0; i < 100; i++ {
			greet()
		}
	}
}
