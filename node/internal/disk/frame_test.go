package disk

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const testSalt = 0x0123456789abcdef

// framed gives a frame for each body, and where each ends.
func framed(salt uint64, bodies ...string) (content []byte, ends []int) {
	for p, body := range bodies {
		content = framingOf(testCluster).append(content, frame{p, 1e18, []byte(body)})
		ends = append(ends, len(content))
	}
	setSalt(content, salt)
	return content, ends
}

// scanned reads a byte at a time too, so that every field meets the end of the buffer.
func scanned(t *testing.T, content []byte) (bodies []string, loss Loss) {
	t.Helper()
	size, loss, err := framingOf(testCluster).scan(iotest.OneByteReader(bytes.NewReader(content)), testSalt, func(f frame) error {
		bodies = append(bodies, string(f.body))
		return nil
	})
	if must(t, err); size != int64(len(content)) {
		t.Fatalf("%d of %d bytes were read", size, len(content))
	}
	return bodies, loss
}

func TestAnyFlippedBitIsDamageAndCostsOneFrame(t *testing.T) {
	bodies := []string{"first", "second", "last\x00\x00\x00\x00"}
	good, ends := framed(testSalt, bodies...)
	for bit := range 8 * len(good) {
		content := bytes.Clone(good)
		content[bit/8] ^= 1 << (bit % 8)
		i, _ := slices.BinarySearch(ends, bit/8+1)
		got, loss := scanned(t, content)
		if !slices.Equal(got, slices.Delete(slices.Clone(bodies), i, i+1)) || loss != (Loss{Damaged: int64(headerBytes + len(bodies[i]) + trailerBytes)}) {
			t.Fatalf("bit %d: got %q and %+v", bit, got, loss)
		}
	}
}

func TestATornWriteIsNotDamage(t *testing.T) {
	bodies := []string{"first", "second", "last"}
	good, ends := framed(testSalt, bodies...)
	for written := range good {
		whole, _ := slices.BinarySearch(ends, written+1)
		for _, zeros := range []int{0, 1, len(good) - written, 100} {
			content := append(bytes.Clone(good[:written]), make([]byte, zeros)...)
			got, loss := scanned(t, content)
			if !slices.Equal(got, bodies[:whole]) || loss != (Loss{Torn: int64(len(content) - append([]int{0}, ends...)[whole])}) {
				t.Fatalf("%d bytes and %d zeros: got %q and %+v", written, zeros, got, loss)
			}
		}
	}
}

func TestAKeyCannotPoseAsAFrame(t *testing.T) {
	forged, _ := framed(testSalt+1, "forged")
	content, _ := framed(testSalt, string(forged), "next")
	clear(content[:headerBytes])
	if got, _ := scanned(t, content); !slices.Equal(got, []string{"next"}) {
		t.Errorf("got %q", got)
	}
}

func TestAFrameMayBeLongerThanTheBuffer(t *testing.T) {
	long := strings.Repeat("x", readBytes+1)
	content, _ := framed(testSalt, "first", long)
	if got, loss := scanned(t, content); !slices.Equal(got, []string{"first", long}) || loss != (Loss{}) {
		t.Errorf("got %d frames and %+v", len(got), loss)
	}
}

func FuzzScan(f *testing.F) {
	bodies := []string{"first", "second", "third", "last"}
	good, _ := framed(testSalt, bodies...)
	f.Add(uint8(40), []byte{1, 0, 9})
	f.Fuzz(func(t *testing.T, at uint8, patch []byte) {
		content := bytes.Clone(good)
		copy(content[int(at)%len(good):], patch)
		got, loss := scanned(t, content)
		read := loss.Damaged + loss.Torn
		for _, body := range got {
			read += int64(headerBytes + len(body) + trailerBytes)
		}
		if read != int64(len(content)) {
			t.Errorf("%q and %+v account for %d of %d bytes", got, loss, read, len(content))
		}
	})
}
