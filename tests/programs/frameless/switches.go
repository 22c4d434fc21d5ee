// Leaves the goroutine's stack for the thread's, in the runtime and through cgo.
package main

// static void spin(void) { for (volatile long left = 2e8; left > 0; left--); }
import "C"
import "runtime"

//go:noinline
func walk() {
	text := make([]byte, 512)
	for i := 0; i < 60000; i++ {
		runtime.Stack(text, false)
	}
}

//go:noinline
func intoC() { C.spin() }

func main() {
	walk()
	intoC()
}
