# RUN picks lab tests by name, as in: make e2e RUN=Ignition
RUN ?= .
# AGAIN=1 also runs the lab tests that have passed on this code.
AGAIN ?=
# make simulate HISTORIES=3000 SEED=7
HISTORIES ?= 300
# make soak EVENTS=200 SEED=7, or with KINDS='wipe,bad node edit' for those events in turn
EVENTS ?= 50
# make lab-shell OS=debian CONTROL_PLANES=3 WORKERS=2
OS ?= flatcar
CONTROL_PLANES ?= 1
WORKERS ?= 1
FUZZTIME ?= 3m

NODES ?= 10 5000
# The sizes at which every node has a files entry, or a patch, of its own.
PER_NODE ?= 500 2000 8000
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.PHONY: build test simulate mutants fuzz bench dist lint e2e conformance soak tables bench-lab lab-shell

build:
	CGO_ENABLED=0 go build -trimpath -o bin/bootsmith ./cmd/bootsmith

# The tests make much garbage and keep little, so by default they would spend a sixth of their time collecting it.
# Packages start in the order given, so the two long ones come first. Vetting is left to lint.
test:
	GOGC=400 go test -vet=off ./internal/cli ./internal/dev/simulator ./...

simulate:
	go test -v -count=1 -timeout 0 -run '^TestHistories$$' ./internal/dev/simulator -histories $(HISTORIES) $(if $(SEED),-seed $(SEED))

# Switches each safety rule off in turn, and expects the simulator to notice.
mutants:
	go test -v -count=1 -timeout 0 -run '^TestEveryMutantIsFound$$' ./internal/dev/simulator -mutants 500

fuzz:
	for package in ./cluster ./internal/artifact/release ./internal/importer ./internal/live ./internal/base/strictyaml ./internal/nodeconfig/manifests ./internal/nodeconfig/unpack ./internal/spec/systemd ./internal/base/nodefiles ./internal/base/s3url ./internal/plan ./internal/rollout/internal/change ./internal/deliver/bootimage ./internal/deliver/export; do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$package || exit; \
		done; \
	done

bench: build
	go run ./internal/dev/bench -per-node '$(PER_NODE)' bin/bootsmith $(NODES)

# Needs git and dpkg-deb.
dist:
	packaging/dist.sh dist $(TARGETS)

# Needs golangci-lint 2 and shellcheck.
lint:
	go build ./...
	golangci-lint run
	cd e2e && golangci-lint run --build-tags conformance,shell,soak,tables
	shellcheck --external-sources templates/scripts/*.sh templates/host/*.sh e2e/*.sh e2e/lab/scripts/*.sh e2e/lab/tpmsystem/*.sh internal/dev/scratchroot/testdata/*.sh packaging/*.sh .ci/run

# Needs root, on Debian or Ubuntu, and micromamba. docs/testing.md has the rest.
e2e:
	e2e/install-packages.sh
	cd e2e && go test ./lab && BOOTSMITH_LAB_AGAIN='$(AGAIN)' go test -v -count=1 -timeout 300m -run '$(RUN)' .

# A cluster for commands from standard input, which `go test` would not pass on.
lab-shell:
	e2e/install-packages.sh </dev/null
	cd e2e && go test -c -tags shell -o ../bin/lab-shell .
	cd e2e && exec ../bin/lab-shell -test.v -test.run '^TestShell$$' \
		-os '$(OS)' -control-planes $(CONTROL_PLANES) -workers $(WORKERS)

# Kubernetes' own suite. RUN picks its tests by name.
conformance:
	e2e/install-packages.sh
	cd e2e && BOOTSMITH_LAB_AGAIN=1 go test -v -count=1 -timeout 0 -tags conformance -run '^TestConformance$$' . -focus '$(RUN)'

soak:
	e2e/install-packages.sh
	cd e2e && BOOTSMITH_LAB_AGAIN=1 go test -v -count=1 -timeout 0 -tags soak -run '^TestSoak$$' . -events $(EVENTS) $(if $(SEED),-seed $(SEED)) $(if $(KINDS),-kinds '$(KINDS)')

# Asks the real components for their flags, feature gates and APIs, in the lab.
tables:
	e2e/install-packages.sh
	cd e2e && BOOTSMITH_LAB_AGAIN=1 go test -v -count=1 -timeout 0 -tags tables -run '^TestGenerateTables$$' .

COUNT ?= 3
bench-lab:
	e2e/install-packages.sh
	cd e2e && go test -run '^$$' -bench '$(RUN)' -benchtime 1x -count $(COUNT) -timeout 120m .
