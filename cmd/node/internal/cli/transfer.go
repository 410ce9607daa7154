package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
)

type exportCommand struct {
	Daemon daemon `embed:""`
}

func (c exportCommand) Run(in invocation) error {
	p := &progress{screen: io.Discard, verb: "exported"}
	if isTerminal(in.stderr) && !isTerminal(in.stdout) {
		p.screen = in.stderr
	}
	ctx, stop := p.follow(in.ctx)
	defer stop()
	resp, err := c.Daemon.send(ctx, request{path: "/v1/export"})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || resp.Header.Get("Content-Type") != body.ExportType {
		_, err := answerIn[rest.None](resp, in.stderr)
		return cmp.Or(err, notADaemon(resp))
	}
	var end tail
	_, err = io.Copy(io.MultiWriter(in.stdout, &end, p), resp.Body)
	if err = end.verdict(err); err != nil {
		return fmt.Errorf("the export is not whole: %w", err)
	}
	return nil
}

// tail keeps the end of what is written, where an export that broke off gives the cause.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 4 << 10
	*t = append(*t, p...)
	*t = (*t)[:copy(*t, (*t)[max(len(*t)-kept, 0):])]
	return len(p), nil
}

// verdict prefers the daemon's own cause to the error in copying. Through a proxy there may be neither.
func (t *tail) verdict(copyErr error) error {
	var last struct {
		rest.Failure
		End bool `json:"end"`
	}
	lines := bytes.TrimSpace(*t)
	_ = json.Unmarshal(lines[bytes.LastIndexByte(lines, '\n')+1:], &last) // A cut line sets neither field.
	switch {
	case last.Cause != "":
		return errors.New(last.Cause)
	case copyErr == nil && !last.End:
		return errors.New("its last line is missing")
	}
	return copyErr
}

type importCommand struct {
	File   string `arg:"" help:"What \"export\" wrote, or - for standard input."`
	Daemon daemon `embed:""`
}

func (c importCommand) Run(in invocation) error {
	file, name := os.Stdin, "standard input"
	if c.File != "-" {
		opened, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer opened.Close()
		file, name = opened, c.File
	}
	info, err := file.Stat()
	if err != nil {
		return err
	} else if info.IsDir() {
		return fmt.Errorf(`%s is a directory; import takes a file that "export" wrote`, name)
	}
	answer, err := c.upload(in, file, info.Size())
	if err != nil {
		return fmt.Errorf("importing %s: %w", name, err)
	}
	return present(in, c.Daemon, answer, func(t *table, done body.Imported) {
		t.row(fmt.Sprintf("Imported %s (%s).", name, size(done.Bytes)))
	})
}

func (c importCommand) upload(in invocation, file io.Reader, total int64) (body.Imported, error) {
	p := &progress{screen: io.Discard, verb: "sent", total: total}
	if isTerminal(in.stderr) {
		p.screen = in.stderr
	}
	ctx, stop := p.follow(in.ctx)
	defer stop()
	resp, err := c.Daemon.send(ctx, request{path: "/v1/import", body: io.TeeReader(file, p), mediaType: body.ExportType})
	if err != nil {
		return body.Imported{}, err
	}
	defer resp.Body.Close()
	return answerIn[body.Imported](resp, in.stderr)
}
