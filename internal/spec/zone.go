package spec

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	_ "time/tzdata" // any member may be asked to count in any zone, even with no zone files
	"unicode"
)

const offsetLayout = "UTC-07:00"

// ZoneName is the name under which a zone travels: "" for UTC, "UTC+05:30" for
// a fixed offset, whatever it calls itself, and otherwise its own. The
// machine's zone is "Local" wherever the machine is, so that members share one counter.
func ZoneName(zone *time.Location) string {
	if zone == nil {
		return ""
	}
	if zone == time.Local {
		return "Local"
	}
	t := time.Unix(0, 0).In(zone)
	if start, end := t.ZoneBounds(); !start.IsZero() || !end.IsZero() {
		return zone.String()
	}
	if _, offset := t.Zone(); offset == 0 {
		return ""
	}
	return t.Format(offsetLayout)
}

// maxZones is above the number of zones and offsets that there are.
const maxZones = 4096

// zones keeps each zone's rules once for the process. They never change, take kilobytes,
// and are read from a file, which no key with limits of its own should pay for.
var zones struct {
	byName sync.Map
	count  atomic.Int32
}

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.byName.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := findZone(name)
	if err == nil && name != "Local" && zones.count.Load() < maxZones {
		zones.count.Add(1)
		zones.byName.Store(strings.Clone(name), zone)
	}
	return zone, err
}

// Location is the limit's zone, or UTC if that is unknown.
func (l *Limit) Location() *time.Location {
	if zone, err := loadZone(l.Zone); err == nil {
		return zone
	}
	return time.UTC
}

func findZone(name string) (*time.Location, error) {
	if t, err := time.Parse(offsetLayout, name); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(name, offset), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("the time zone %q is unknown: write it as Europe/Paris or UTC+01:00", name)
	}
	return zone, nil
}

// readZone names a zone that a person typed, in any letter case.
func readZone(typed string) (string, error) {
	irregular := strings.NewReplacer("_Es_", "_es_", "_Of_", "_of_", "-Au-", "-au-", "Mcm", "McM", "Gmt", "GMT", "Utc", "UTC")
	title, upper := irregular.Replace(titleCase(typed)), strings.ToUpper(typed)
	region, _, _ := strings.Cut(upper, "/")
	spellings := []string{title, upper, typed}
	if len(title) == len(upper) {
		spellings = append(spellings, region+title[len(region):]) // US/Eastern
	}
	for _, name := range spellings {
		if zone, err := loadZone(name); err == nil {
			return ZoneName(zone), nil
		}
	}
	_, err := loadZone(typed)
	return "", err
}

func titleCase(s string) string {
	inWord := false
	return strings.Map(func(r rune) rune {
		first := !inWord
		inWord = unicode.IsLetter(r)
		if first {
			return unicode.ToUpper(r)
		}
		return unicode.ToLower(r)
	}, s)
}
