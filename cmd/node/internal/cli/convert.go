package cli

import (
	"fmt"
	"io"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/convert"
	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/yamlfile"
)

type convertCommand struct {
	Envoy convertEnvoyCommand `cmd:"" help:"Print our config for that of envoyproxy/ratelimit, or name the line that cannot be carried over."`
}

type convertEnvoyCommand struct {
	Files    []string `arg:"" name:"file" help:"Its YAML files."`
	Calendar bool     `help:"Take a month and a year as those of the calendar, in place of 30 and 365 days."`
}

func (c convertEnvoyCommand) Run(in invocation) error {
	var files []*config.RatelimitFile
	for _, path := range c.Files {
		data, _, err := yamlfile.Read(path)
		if err != nil {
			return err
		}
		file, err := config.ParseRatelimit(path, data)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	text, notes, err := convert.Envoy(files, c.Calendar)
	if err != nil {
		return err
	}
	for _, note := range notes {
		fmt.Fprintln(in.stderr, "ringfence: warning:", notation.Printable(note.String()))
	}
	_, err = io.WriteString(in.stdout, text)
	return err
}
