// Built together with shop.go, it keeps the runtime's heap profile on, and writes it to a file when asked.
package main

import (
	"os"
	"runtime/pprof"
)

func init() {
	commands["profile"] = func(path string) {
		file, err := os.Create(path)
		if err != nil || pprof.WriteHeapProfile(file) != nil || file.Close() != nil {
			panic("the profile was not written")
		}
	}
}
