package parts

var (
	// LastRelease holds bootsmith as it was last released.
	LastRelease = release("974a24e")
	// FirstRelease holds a bootsmith from before `apply`, whose nodes neither list nor report their files.
	FirstRelease = release("e662e56")
)

// release builds bootsmith from the history of the Git clone that the tests run in.
func release(commit string) Part {
	return Part{name: "bootsmith-" + commit, build: func(dir string) error {
		_, err := run("..", nil, "sh", "-ec", `mkdir -p "$0/source"; git archive "$1" | tar -xC "$0/source"
cd "$0/source"; go build -buildvcs=false -o ../bin/bootsmith ./cmd/bootsmith`, dir, commit)
		return err
	}}
}
