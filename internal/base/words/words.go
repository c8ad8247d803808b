// Package words formats counts, dates and lists for messages.
package words

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Plural returns a count with its noun, such as "1 node" or "2 nodes".
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// Date formats a time as its date in UTC.
func Date(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// Some joins the first ten names with commas, and adds a count of the rest.
func Some(names []string) string { return strings.Join(First(10, names), ", ") }

// First returns up to limit items, followed by "... and N more" if there are more.
func First(limit int, items []string) []string {
	if len(items) <= limit {
		return items
	}
	return append(items[:limit:limit], fmt.Sprintf("... and %d more", len(items)-limit))
}

// Bytes returns a size as in 1.5 GiB.
func Bytes(count int64) string { return humanize.IBytes(uint64(max(count, 0))) }

// Age returns a duration as kubectl shows one.
func Age(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }
