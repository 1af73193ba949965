// Goroutines that run on small stacks and call malloc through cgo.
package main

// #include <stdlib.h>
// #include <sys/prctl.h>
// static void allow_tracing(void) { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }
import "C"

import (
	"bufio"
	"fmt"
	"os"
)

func sum(n int) int {
	if n == 0 {
		return 0
	}
	return n + sum(n-1)
}

func main() {
	C.allow_tracing()
	go func() {
		for sum(20) == 210 {
		}
		panic("a stack was harmed")
	}()
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); fmt.Println("done") {
		C.malloc(1000)
	}
}
