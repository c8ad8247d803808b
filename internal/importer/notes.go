package importer

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/bootsmith/internal/importer/sourcetree"
)

type Note struct {
	sourcetree.Place
	Kind         NoteKind
	Message, Fix string // only warnings have a fix
}

// A NoteKind is a note's severity. The kinds are in rising order.
type NoteKind int

const (
	LeftBehind NoteKind = iota
	Guess
	Warning
)

func (n Note) String() string {
	line := fmt.Sprintf("%s: %s: %s", n.Place, [...]string{"left behind", "guessed", "warning"}[n.Kind], n.Message)
	if n.Fix != "" {
		line += "\n  " + n.Fix
	}
	return line
}

// A noteList records each note once, however many hosts share the setting.
type noteList struct {
	notes []Note
	seen  map[Note]bool
}

func (b *noteList) add(note Note) {
	if b.seen == nil {
		b.seen = map[Note]bool{}
	}
	if !b.seen[note] {
		b.seen[note], b.notes = true, append(b.notes, note)
	}
}

// noteLeftBehind records that a setting was not imported. Pass the setting's name and never its value, which may be a secret.
func (b *noteList) noteLeftBehind(at sourcetree.Place, setting string) {
	b.add(Note{at, LeftBehind, setting, ""})
}

func (b *noteList) noteGuess(at sourcetree.Place, message string) {
	b.add(Note{at, Guess, message, ""})
}

func (b *noteList) warn(at sourcetree.Place, message, fix string) {
	b.add(Note{at, Warning, message, fix})
}

// sorted returns the notes with the warnings last, so that they do not scroll out of the terminal.
func (b *noteList) sorted() []Note {
	slices.SortStableFunc(b.notes, func(x, y Note) int {
		return cmp.Or(cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.File, y.File), x.Line-y.Line, x.Column-y.Column)
	})
	return b.notes
}

// A repeatedNotes merges the notes about a setting that many lines of a file repeat into one note with a count.
type repeatedNotes struct {
	first []Note
	lines map[[2]string]int
}

// count records a setting that was left behind.
func (t *repeatedNotes) count(at sourcetree.Place, setting string) {
	t.countNote(Note{Place: at, Kind: LeftBehind, Message: setting})
}

func (t *repeatedNotes) countNote(note Note) {
	if t.lines == nil {
		t.lines = map[[2]string]int{}
	}
	key := [2]string{note.File, note.Message}
	if t.lines[key]++; t.lines[key] == 1 {
		t.first = append(t.first, note)
	}
}

func (t *repeatedNotes) report(b *noteList) {
	for _, note := range t.first {
		if more := t.lines[[2]string{note.File, note.Message}] - 1; more > 0 {
			note.Message += fmt.Sprintf(" (and %d more like it in this file)", more)
		}
		b.add(note)
	}
}
