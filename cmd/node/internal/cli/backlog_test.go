package cli

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestALogThatIsReadLateSaysWhatItLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		log := newBacklog(w)
		fmt.Fprintln(log, "first")
		synctest.Wait()
		for range maxBacklogLines + 7 {
			fmt.Fprintln(log, "more")
		}
		go func() {
			log.flush()
			w.Close()
		}()
		text, _ := io.ReadAll(r)
		if got := string(text); !strings.Contains(got, "dropped\" lines=7\n") || strings.Count(got, "more\n") != maxBacklogLines {
			t.Errorf("got %d bytes: %.200s", len(got), got)
		}
	})
}
