package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// spoolInMemory spares most output the file, for which a read-only container has no place.
const spoolInMemory = 16 << 20

// spool holds output back until it is known to be whole: its start in memory, and the rest in a temporary file.
type spool struct {
	start bytes.Buffer
	rest  *os.File
}

func (s *spool) Write(p []byte) (n int, err error) {
	if s.rest == nil && s.start.Len()+len(p) <= spoolInMemory {
		return s.start.Write(p)
	}
	if s.rest == nil {
		if s.rest, err = os.CreateTemp("", "ringfence-"); err != nil {
			return 0, fmt.Errorf("output this long needs a temporary file, so set TMPDIR: %w", err)
		}
		_ = os.Remove(s.rest.Name()) // Where an open file may be removed, not even a kill leaves it behind.
	}
	return s.rest.Write(p)
}

func (s *spool) copyTo(w io.Writer) error {
	if _, err := s.start.WriteTo(w); err != nil || s.rest == nil {
		return err
	}
	if _, err := s.rest.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(w, s.rest)
	return err
}

func (s *spool) discard() {
	if s.rest != nil {
		_ = s.rest.Close()
		_ = os.Remove(s.rest.Name())
	}
}
