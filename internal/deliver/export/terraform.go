// Package export converts rendered configs to the formats that other tools read.
package export

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/render"
)

const TerraformFile = "bootsmith.tf.json"

type terraformDocument struct {
	Comment string                      `json:"//"`
	Locals  map[string]terraformCluster `json:"locals"`
}

type terraformCluster struct {
	Name     string `json:"name"`
	CA       string `json:"ca"` // its fingerprint
	Platform string `json:"platform"`
	Endpoint struct {
		Host string `json:"host"`
		Port int    `json:"port"`
	} `json:"endpoint"`
	Nodes map[string]terraformMachine `json:"nodes"`
	Pools map[string]terraformMachine `json:"pools"`
	// Publish has the files that pointers expect, by their names under userData.pointer. It lacks those of joined
	// control planes and etcd members, so that Terraform deletes them.
	Publish map[string]string `json:"publish"`
}

type terraformMachine struct {
	Roles          []cluster.Role `json:"roles"`
	Address        *string        `json:"address"` // null unless it is an IP address
	ShortName      string         `json:"short_name"`
	OS             string         `json:"os"`
	Arch           string         `json:"arch"`
	UserDataFile   string         `json:"user_data_file"`
	UserDataSHA256 string         `json:"user_data_sha256"`
	Pointer        bool           `json:"pointer"` // whether its user data is one
}

// In Terraform's JSON every string is a template.
var templateEscapes = strings.NewReplacer("${", "$${", "%{", "%%{")

// Terraform returns a file that defines local.bootsmith. The file refers to the configs by path, and contains no
// secrets. outDir is the slash-separated path from the file's directory to the output directory.
func Terraform(c *cluster.Cluster, ca string, configs map[string]render.Config, outDir string) ([]byte, error) {
	file := func(elem ...string) string {
		return "${path.module}/" + templateEscapes.Replace(path.Join(outDir, path.Join(elem...)))
	}
	data := terraformCluster{Name: c.Name, CA: ca, Platform: c.Platform, Nodes: map[string]terraformMachine{}, Pools: map[string]terraformMachine{}, Publish: map[string]string{}}
	data.Endpoint.Host, data.Endpoint.Port = cmp.Or(c.Endpoint.Host, c.Endpoint.VIP), c.Endpoint.Port
	for _, node := range c.Configured() {
		config, rendered := configs[node.Name]
		if !rendered {
			continue
		}
		machine := terraformMachine{Roles: node.Roles, OS: node.OS, Arch: node.Arch, UserDataFile: file(output.ConfigPath(config))}
		machine.ShortName, _, _ = strings.Cut(node.Name, ".")
		if topology.IsIP(node.Address) {
			machine.Address = &node.Address
		}
		if config.UserData != nil {
			machine.UserDataFile = file(output.UserDataDir, node.Name)
		}
		machine.UserDataSHA256 = fmt.Sprintf("%x", sha256.Sum256(userDataOf(config)))
		machine.Pointer = config.PublishAs != ""
		if output.IsPublished(config) {
			data.Publish[config.PublishAs] = file(output.PublishDir, config.PublishAs)
		}
		if node.Pool {
			data.Pools[node.Name] = machine
		} else {
			data.Nodes[node.Name] = machine
		}
	}
	text, err := json.MarshalIndent(terraformDocument{"Written by `bootsmith export terraform`. It holds no secret, but the files that it names do.", map[string]terraformCluster{"bootsmith": data}}, "", "  ")
	return append(text, '\n'), err
}

// CheckTerraform returns an error if the file exists and is not this cluster's export. Replacing such a file
// would make Terraform destroy the machines that it lists.
func CheckTerraform(file, name, ca string) error {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var document terraformDocument
	_ = json.Unmarshal(data, &document) // any other file names no cluster
	const fix = "\n  Export to another directory, or delete that file"
	switch earlier := document.Locals["bootsmith"]; {
	case earlier.Name == "":
		return fmt.Errorf("%s exists, and is not an export of bootsmith's"+fix, file)
	case earlier.CA == ca, earlier.CA == "" && earlier.Name == name: // earlier bootsmith versions wrote only the name
		return nil
	default:
		return fmt.Errorf("%s is the export of another cluster, named %s"+fix, file, strictyaml.Quote(earlier.Name))
	}
}

// userDataOf returns the bytes to pass to a machine: its user data or, if it has none, its whole config.
func userDataOf(config render.Config) []byte {
	if config.UserData != nil {
		return config.UserData
	}
	return config.Data
}
