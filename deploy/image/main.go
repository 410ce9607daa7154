// Image builds the daemon's container image with no container engine. From the project's root:
//
//	go run -C deploy/image . -tag registry.example.com/ringfence:1 -o "$PWD/ringfence.tar"
//
// The file suits "docker load", "crane push", "skopeo copy" and "kind load image-archive".
// GOFLAGS=-trimpath makes its digest the same in any directory, at the price of a longer build.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
)

func main() {
	tag := flag.String("tag", "ringfence:latest", "the image's name")
	arch := flag.String("arch", runtime.GOARCH, "the processor, as Go names it")
	out := flag.String("o", "ringfence.tar", "the file to write")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := build(*tag, *arch, *out); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}
