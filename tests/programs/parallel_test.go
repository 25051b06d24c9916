// Two parallel subtests that need each other, which hang where GOMAXPROCS is 1.
package main

import "testing"

func TestPair(t *testing.T) {
	channel := make(chan int)
	t.Run("send", func(t *testing.T) { t.Parallel(); channel <- 1 })
	t.Run("receive", func(t *testing.T) { t.Parallel(); <-channel })
}
