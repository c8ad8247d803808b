package release

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/spec/profile"
)

const (
	// Fedora releases every two weeks, and deletes a release's image after this long.
	fcosMonths = 3
	// A Flatcar series leaves the stable channel seven to ten months after its first alpha.
	flatcarMonths = 10

	update = "Run `bootsmith lock --update`, and then `bootsmith apply`."
)

// Flatcar's major version counts the days from this one to the series' first alpha.
var flatcarEpoch = time.Date(2013, time.July, 1, 0, 0, 0, 0, time.UTC)

// Outdated says why a component should not stay at its version, and what to do. Both are "" if nothing is known against it.
func (c Component) Outdated(today time.Time) (problem, fix string) {
	switch c.Name {
	case Kubernetes:
		end, err := time.Parse(time.DateOnly, profile.Releases()[Kubernetes].EndOfLife[series(c.Version)])
		if err == nil && today.After(end.AddDate(0, 0, 1)) {
			return fmt.Sprintf("Kubernetes %s reached its end of life on %s, and gets no security fixes", series(c.Version), words.Date(end)),
				fmt.Sprintf("Upgrade to 1.%d; see docs/upgrade.md.", kube.Minor(c.Version)+1)
		}
	case FCOS:
		built, err := time.Parse("20060102", number(c.Version, 1))
		if err == nil && !c.Unpinned && today.After(built.AddDate(0, fcosMonths, 0)) {
			return fmt.Sprintf("Fedora CoreOS %s is %d months old, and nodes get no security fixes while it is pinned",
				c.Version, monthsBetween(built, today)), update
		}
	case Flatcar:
		days, _ := strconv.Atoi(Major(c.Version)) // Load has checked it
		if begun := flatcarEpoch.AddDate(0, 0, days); !c.OnOtherChannel() && today.After(begun.AddDate(0, flatcarMonths, 0)) {
			return fmt.Sprintf("Flatcar %s is of a series that is %d months old, and nodes get no security fixes while it is pinned",
				c.Version, monthsBetween(begun, today)), update
		}
	}
	for _, fault := range profile.Releases()[c.Name].Faults {
		if series(fault.FixedIn) == series(c.Version) && Newer(fault.FixedIn, c.Version) {
			return fmt.Sprintf("%s %s %s; %s mends that", c.Name, c.Version, fault.Effect, fault.FixedIn), update
		}
	}
	return "", ""
}

func monthsBetween(from, to time.Time) int {
	const hoursPerMonth = 730.5
	return int(math.Round(to.Sub(from).Hours() / hoursPerMonth))
}
