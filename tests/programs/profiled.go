// Writes Go's own profiles of its CPU time, its heap and its waits.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

func grow() {
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		kept = append(kept[:len(kept)%500], make([]byte, 16<<10))
	}
}

func create(name string) *os.File {
	file, err := os.Create(name + ".pb.gz")
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.SetBlockProfileRate(1)
	pprof.StartCPUProfile(create("cpu"))
	pprof.Do(context.Background(), pprof.Labels("tenant", "acme"), func(context.Context) { grow() })
	pprof.StopCPUProfile()
	<-time.After(20 * time.Millisecond)
	runtime.GC()
	for _, name := range []string{"heap", "block"} {
		pprof.Lookup(name).WriteTo(create(name), 0)
	}
}
