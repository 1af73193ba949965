// Goroutines block in writev at every depth of their small stacks. `read` takes a page from every pipe; any
// other line drains them, and it says how many calls came back whole.
package main

import (
	"bufio"
	"fmt"
	"os"
	"syscall"
	"unsafe"
)

const half = 1 << 18

var data [2 * half]byte
var halves = [2]syscall.Iovec{{Base: &data[0], Len: half}, {Base: &data[half], Len: half}}

//go:noinline
func descend(depth int, fd int) uintptr {
	if depth > 0 {
		return descend(depth-1, fd)
	}
	count, _, _ := syscall.Syscall(syscall.SYS_WRITEV, uintptr(fd), uintptr(unsafe.Pointer(&halves)), 2)
	return count
}

func main() {
	var pipes [60][2]int
	counts, page, whole := make(chan uintptr, len(pipes)), make([]byte, 4096), 0
	for i := range pipes {
		syscall.Pipe(pipes[i][:])
		go func(depth int) {
			counts <- descend(depth, pipes[depth][1])
			syscall.Close(pipes[depth][1])
		}(i)
	}
	for input, answer := bufio.NewScanner(os.Stdin), "ready"; answer == "ready" || input.Scan() && input.Text() == "read"; answer = "done" {
		for _, ends := range pipes {
			syscall.Read(ends[0], page)
		}
		fmt.Println(answer)
	}
	for _, ends := range pipes {
		for count := 1; count > 0; {
			count, _ = syscall.Read(ends[0], page)
		}
		if <-counts == 2*half {
			whole++
		}
	}
	fmt.Println(whole)
}
