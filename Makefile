# RUN picks lab tests by name, as in: make e2e RUN=Ignition
RUN ?= .

.PHONY: build test lint e2e

build:
	CGO_ENABLED=0 go build -trimpath -o bin/bootsmith ./cmd/bootsmith

test:
	go test ./...

# Needs golangci-lint 2 and shellcheck.
lint:
	go build ./...
	golangci-lint run
	cd e2e && golangci-lint run
	shellcheck --external-sources templates/scripts/*.sh e2e/*.sh e2e/lab/scripts/*.sh .ci/run

# Needs root, on Debian or Ubuntu, and micromamba. docs/testing.md has the rest.
e2e:
	e2e/install-packages.sh
	cd e2e && go test -v -count=1 -timeout 90m -run '$(RUN)' .
