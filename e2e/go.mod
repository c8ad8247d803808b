module example.com/bootsmith/e2e

go 1.26.0

require (
	github.com/opencontainers/go-digest v1.0.0
	github.com/opencontainers/image-spec v1.1.1
	github.com/stretchr/testify v1.12.1
	golang.org/x/net v0.65.0
	golang.org/x/sys v0.51.0
)

require go.yaml.in/yaml/v3 v3.0.5 // indirect
