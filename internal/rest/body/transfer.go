package body

// ExportType is the media type of an export, which is JSON Lines.
const ExportType = "application/x-ndjson"

// Imported answers POST /v1/import.
type Imported struct {
	Bytes int64 `json:"bytes" doc:"The size of the export that was merged."`
}
