// Built together with service.go, it lets the heap grow to 21 times what is live, whatever GOGC says.
package main

import "runtime/debug"

func init() {
	debug.SetGCPercent(2000)
}
