// Prints how many threads Go will run goroutines on.
package main

import "runtime"

func main() { println(runtime.GOMAXPROCS(0)) }
