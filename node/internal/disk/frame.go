package disk

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
)

// Where the fields of a frame's header lie. The salt comes first, and no checksum covers it, so
// that frames can be moved to another segment.
const (
	lengthAt    = 8
	partitionAt = 12
	wallAt      = 14
	headerSumAt = 22 // without it, a damaged length would look like a torn write
	headerBytes = 26

	trailerBytes = 5    // the frame's checksum, and endMark
	endMark      = 0xff // never zero, which is how a block that was not written reads

	headPartition = 0xffff // marks the frame of a head
	readBytes     = 256 << 10
	maxFrameBytes = 1 << 30
)

// frame is some records of one partition, or a head.
type frame struct {
	partition int
	wall      int64 // that the instants in its records count from
	body      []byte
}

func checksum(seed uint32, b []byte) uint32 {
	return crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), b)
}

// framing writes and reads the frames of one cluster. It seeds the checksums of records with the
// format and the cluster's name, so that they can be trusted though their head is damaged.
type framing uint32

func framingOf(cluster string) framing {
	return framing(checksum(0, append([]byte{format}, cluster...)))
}

func (c framing) sum(f frame) uint32 {
	if f.partition == headPartition {
		c = 0
	}
	return checksum(uint32(c), f.body)
}

// append leaves the frame's salt to setSalt.
func (c framing) append(b []byte, f frame) []byte {
	b = append(b, make([]byte, lengthAt)...)
	start := len(b)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(f.body)))
	b = binary.LittleEndian.AppendUint16(b, uint16(f.partition))
	b = binary.LittleEndian.AppendUint64(b, uint64(f.wall))
	b = binary.LittleEndian.AppendUint32(b, checksum(0, b[start:]))
	b = append(b, f.body...)
	return append(binary.LittleEndian.AppendUint32(b, c.sum(f)), endMark)
}

func frameBytes(header []byte) int {
	return headerBytes + int(min(binary.LittleEndian.Uint32(header[lengthAt:]), maxFrameBytes)) + trailerBytes
}

// setSalt makes whole frames those of one segment.
func setSalt(frames []byte, salt uint64) {
	for ; len(frames) > 0; frames = frames[frameBytes(frames):] {
		binary.LittleEndian.PutUint64(frames, salt)
	}
}

// parse reads the frame that b begins with. If it reports false, a size past the end of b says
// that the frame may only be cut short.
func (c framing) parse(b, salt []byte) (f frame, size int, ok bool) {
	if len(b) < headerBytes {
		return f, headerBytes, false
	}
	if !bytes.HasPrefix(b, salt) || binary.LittleEndian.Uint32(b[headerSumAt:]) != checksum(0, b[lengthAt:headerSumAt]) {
		return f, 0, false
	}
	if size = frameBytes(b); size > len(b) {
		return f, size, false
	}
	end := size - trailerBytes
	f = frame{int(binary.LittleEndian.Uint16(b[partitionAt:])), int64(binary.LittleEndian.Uint64(b[wallAt:])), b[headerBytes:end]}
	return f, size, binary.LittleEndian.Uint32(b[end:]) == c.sum(f) && b[size-1] == endMark
}

// Loss counts the bytes of a segment that could not be read.
type Loss struct {
	Damaged int64 // or missing
	Torn    int64 // at its end, as a crash leaves a write: the start of a frame, or zeros
}

// scan shows visit each whole frame, as a view that is good until the next. Past damage it goes on
// from the next salt, which no key can imitate, since no caller knows it.
func (c framing) scan(r io.Reader, salt uint64, visit func(frame) error) (size int64, loss Loss, err error) {
	var (
		mark     = binary.LittleEndian.AppendUint64(nil, salt)
		f        frame
		whole    bool
		skipped  int64 // since the last whole frame
		cutShort bool  // the skipped bytes begin with a frame that the file ends in
		last     byte
	)
	in := bufio.NewScanner(r)
	in.Buffer(make([]byte, readBytes), headerBytes+maxFrameBytes+trailerBytes)
	in.Split(func(b []byte, atEOF bool) (n int, token []byte, _ error) {
		if f, n, whole = c.parse(b, mark); whole {
			return n, b[:n], nil
		}
		if len(b) == 0 || n > len(b) && !atEOF {
			return 0, nil, nil
		}
		if skipped == 0 {
			cutShort = n > len(b)
		}
		if n = 1 + bytes.Index(b[1:], mark); n == 0 && atEOF {
			n = len(b)
		} else if n == 0 {
			n = len(b) - len(mark) // a salt may have begun
		}
		return n, b[:n], nil
	})
	for in.Scan() {
		token := in.Bytes()
		if size, last = size+int64(len(token)), token[len(token)-1]; !whole {
			skipped += int64(len(token))
			continue
		}
		loss.Damaged, skipped = loss.Damaged+skipped, 0
		if err := visit(f); err != nil {
			return size, loss, err
		}
	}
	if cutShort || last == 0 {
		loss.Torn = skipped
	} else {
		loss.Damaged += skipped
	}
	return size, loss, in.Err()
}
