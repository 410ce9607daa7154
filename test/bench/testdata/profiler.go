package main

import (
	"io"
	"log"
	"net"
	"os"
	"runtime/pprof"
)

// profilerSocket is set by the linker. Whoever connects to it gets a CPU profile of the time
// until they stop writing.
var profilerSocket string

func init() {
	_ = os.Remove(profilerSocket) // An earlier command, such as convert, leaves it.
	socket, err := net.Listen("unix", profilerSocket)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for {
			conn, err := socket.Accept()
			if err == nil {
				err = pprof.StartCPUProfile(conn)
			}
			if err != nil {
				log.Fatal(err)
			}
			_, _ = io.Copy(io.Discard, conn)
			pprof.StopCPUProfile()
			_ = conn.Close()
		}
	}()
}
