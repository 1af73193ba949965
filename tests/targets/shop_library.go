// Built together with shop.go. "library" keeps what much of the standard library allocates, through generic functions,
// method values, embedded interfaces, deferred calls and stacks that are deeper than the profile's.
package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"text/template"
)

var shelf []any

type maker interface{ make(size int) []byte }
type plain struct{ spare int }
type embedding struct{ maker }

func (p plain) make(size int) []byte { return make([]byte, size+p.spare) }

func collect[T any](count int, item func(int) T) map[int]T {
	items := map[int]T{}
	for i := 0; i < count; i++ {
		items[i] = item(i)
	}
	return items
}

func inlinedDescent(depth int) { descend(depth - 1) }

func descend(depth int) {
	if depth > 0 {
		inlinedDescent(depth)
		return
	}
	defer func() { shelf = append(shelf, make([]byte, 1<<16)) }()
}

func useLibrary(round int) {
	var decoded any
	json.Unmarshal([]byte(strings.Repeat(`{"key": [1, "text", `, 20)+"0"+strings.Repeat("]}", 20)), &decoded)
	var source maker = &embedding{&plain{}}
	shelf = append(shelf, decoded, collect(100, source.make), regexp.MustCompile(fmt.Sprint(`(a|\pL+){9}`, round)),
		template.Must(template.New("page").Parse(strings.Repeat("{{if .}}{{.Name | html}}{{end}}", 20))))
	var done sync.WaitGroup
	done.Add(1)
	go func(depth int) { defer done.Done(); descend(depth) }(round)
	done.Wait()
}

func init() {
	runtime.MemProfileRate = 4096
	commands["library"] = func(string) {
		for round := 0; round < 80; round++ {
			useLibrary(round)
		}
	}
}
