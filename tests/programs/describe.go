// c-tests/start/describe.c as a Go program: the kind to which tamer gives GOMAXPROCS.
package main

import (
	"os"
	"strconv"
	"strings"
)

func mayBeAdded(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return name == "LD_PRELOAD" || name == "GOMAXPROCS" || name == "QEMU_SET_ENV" || strings.Contains(name, "TAMER_")
}

func main() {
	if len(os.Args) == 2 {
		if value, isSet := os.LookupEnv(os.Args[1]); isSet {
			os.Stdout.WriteString(value + "\n")
		}
		return
	}
	count, hash := 0, 0
	for _, entry := range os.Environ() {
		if !mayBeAdded(entry) {
			for _, character := range entry {
				hash = hash*31 + int(character)
			}
			count++
		}
	}
	os.Stdout.WriteString(strings.Join(os.Args, " ") + " with " + strconv.Itoa(count) + " variables (" + strconv.Itoa(hash) + ")\n")
}
