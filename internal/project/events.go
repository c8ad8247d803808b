package project

import "fmt"

type EventKind int

const (
	// Progress says what a workflow is doing, or has noticed.
	Progress EventKind = iota
	// Warning is something that the operator should act on.
	Warning
	// FileWarning is a warning that starts with its position in a file.
	FileWarning
	// Changed reports a change to the cluster or to the state.
	Changed
	// FilesWritten lists the paths of files that were written.
	FilesWritten
	// FilesRemoved lists the paths of files that were deleted.
	FilesRemoved
)

// An Event is one or more lines of the same kind.
type Event struct {
	Kind  EventKind
	Lines []string
}

func (f *Folder) Tell(kind EventKind, lines ...string) {
	if f.Report != nil && len(lines) > 0 {
		f.Report(Event{kind, lines})
	}
}

func (f *Folder) Progress(format string, args ...any) {
	f.Tell(Progress, fmt.Sprintf(format, args...))
}

func (f *Folder) Warn(format string, args ...any) { f.Tell(Warning, fmt.Sprintf(format, args...)) }

func (f *Folder) Changed(format string, args ...any) {
	f.Tell(Changed, fmt.Sprintf(format, args...))
}
