package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// What is sent to a port of farHost reaches the same port of nearHost, linkDelay later.
	nearHost, farHost = "127.0.0.1", "127.0.0.2"
	linkDelay         = time.Millisecond

	chunkBytes     = 64 << 10
	chunksUnderWay = 1024 // in one direction of one connection
	// relayThreads is more than sleep at once, so that none keeps another from running.
	relayThreads = 32
)

func at(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func freePort(ctx context.Context) (int, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", at(nearHost, 0))
	if err != nil {
		return 0, err
	}
	return socket.Addr().(*net.TCPAddr).Port, socket.Close()
}

// startRelay puts a process before Redis, and gives the address that leads through it. Without
// Redis it chooses the members' ports, and stands before those.
func (d *deployment) startRelay(ctx context.Context) (server []string, err error) {
	relay, err := startHost(ctx)
	if err != nil {
		return nil, err
	}
	d.relay = &relay
	if d.redis != nil {
		_, err := ask[none](ctx, relay, "Relay", d.redis.port)
		return []string{at(farHost, d.redis.port)}, err
	}
	for range 2 * d.Members {
		port, err := freePort(ctx)
		if err == nil {
			_, err = ask[none](ctx, relay, "Relay", port)
		}
		if err != nil {
			return nil, err
		}
		d.Ports = append(d.Ports, port)
	}
	return nil, nil
}

// Relay passes on the streams and the packets of one port, until this host ends.
func (*host) Relay(port int, _ *none) error {
	runtime.GOMAXPROCS(relayThreads)
	streams, err := net.Listen("tcp", at(farHost, port))
	if err != nil {
		return err
	}
	packets, err := net.ListenPacket("udp", at(farHost, port))
	if err != nil {
		return err
	}
	go relayStreams(streams, at(nearHost, port))
	go relayPackets(packets, &net.UDPAddr{IP: net.ParseIP(nearHost), Port: port})
	return nil
}

// relayPackets works in one direction, since gossip is answered at the address that a member advertises.
func relayPackets(socket net.PacketConn, to net.Addr) {
	buffer := make([]byte, chunkBytes)
	for {
		n, _, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		packet := bytes.Clone(buffer[:n])
		time.AfterFunc(linkDelay, func() { _, _ = socket.WriteTo(packet, to) }) // Gossip bears a loss.
	}
}

func relayStreams(socket net.Listener, to string) {
	for {
		far, err := socket.Accept()
		if err != nil {
			return
		}
		near, err := net.Dial("tcp", to)
		if err != nil {
			_ = far.Close()
			continue
		}
		go copyLate(near, far)
		go copyLate(far, near)
	}
}

// copyLate goes on reading while it waits, so that it adds delay and takes no bandwidth.
func copyLate(to io.WriteCloser, from io.Reader) {
	type chunk struct {
		bytes []byte
		due   time.Time
	}
	underWay := make(chan chunk, chunksUnderWay)
	go func() {
		defer close(underWay)
		for buffer := make([]byte, chunkBytes); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			underWay <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(linkDelay)}
		}
	}()
	defer to.Close()
	for c := range underWay {
		sleepUntil(c.due)
		_, _ = to.Write(c.bytes) // A failure ends the other direction, which closes from.
	}
}

// sleepUntil asks the kernel, since an idle Go program rounds a sleep up to whole milliseconds.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(int64(left)))) // A signal ends it early.
	}
}
