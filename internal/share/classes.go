package share

import (
	"strings"

	"github.com/ringfence/ringfence/internal/spec"
)

// maxClasses bounds those that are counted, which may come from many tiers.
const maxClasses = 4 * spec.MaxClasses

// AdmitClass notes that a waiter of a class has been admitted, at once or in its turn.
func (t *Table) AdmitClass(class string, weight int, cost int64) {
	if _, known := t.classes[class]; !known {
		if len(t.classes) >= maxClasses {
			return
		}
		if class = strings.Clone(class); t.classes == nil {
			t.classes = map[string]float64{}
		}
	}
	t.classes[class] += float64(cost) / float64(weight)
}

// YieldsTo reports whether the request that was just refused, of one class, lets those of another go first. It does if
// it is only leaving a reserve, and the other class has had less of late. A line alone would not know that, since
// one class may have spent most of a window before the other came.
func (t *Table) YieldsTo(refused, other string) bool {
	return !t.roomShort && t.classes[other] < t.classes[refused]
}
