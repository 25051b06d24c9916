// A Go program that prints its pid and stays, with a thread for each of its processors.
package main

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

func main() {
	for range runtime.GOMAXPROCS(0) {
		go func() {
			runtime.LockOSThread()
			select {}
		}()
	}
	fmt.Println(os.Getpid())
	time.Sleep(5 * time.Minute)
}
