package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/nodeconfig/cloudinit"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

type Node struct {
	pxe.Machine
	Data []byte
	// Withdrawn means that the machine now boots from its own disk, and must not be given its config.
	Withdrawn bool
}

// liveConfig returns the config that the network-booted system applies. An exported installer embeds the node's
// config, because there is no boot server to fetch it from.
func (n Node) liveConfig() ([]byte, error) {
	if n.Installs() {
		return n.Installer(pxe.Install{Config: n.Data})
	}
	return n.Data, nil
}

func (t Tree) addSeed(dir string, n Node) (err error) {
	userData := n.Data
	if n.Withdrawn {
		if userData, err = everyBootSettings(n.Data); err != nil {
			return err
		}
	}
	for name, data := range cloudinit.Seed(n.InstanceID(), n.Name, userData, n.NetworkConfig) {
		t[dir+"/"+n.Name+"/"+name] = data
	}
	return nil
}

// everyBootKeys are the keys of a cloud-init config that also act after the first boot.
var everyBootKeys = []string{
	"bootcmd", "fqdn", "growpart", "hostname", "manage_etc_hosts", "prefer_fqdn_over_hostname", "preserve_hostname",
	"resize_rootfs",
}

// everyBootSettings returns what stays of a withdrawn cloud-init config. cloud-init reads its seed at every boot, and
// without one it would take the machine for a new instance.
func everyBootSettings(config []byte) ([]byte, error) {
	var settings map[string]yaml.Node
	if yaml.Unmarshal(config, &settings) != nil {
		return nil, errors.New("the cloud-init config is damaged") // the library's error could quote a key
	}
	maps.DeleteFunc(settings, func(key string, _ yaml.Node) bool { return !slices.Contains(everyBootKeys, key) })
	text, err := yaml.Marshal(settings)
	return append([]byte("#cloud-config\n"), text...), err
}

func hyphenated(mac string) string { return strings.ReplaceAll(mac, ":", "-") }

type matchboxGroup struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Profile  string `json:"profile"`
	Selector struct {
		MAC string `json:"mac"`
	} `json:"selector"`
}

type matchboxProfile struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Ignition string `json:"ignition_id"`
	Boot     struct {
		Kernel string   `json:"kernel"`
		Initrd []string `json:"initrd"`
		Args   []string `json:"args"`
	} `json:"boot"`
}

func (t Tree) addJSON(path string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	t[path] = append(data, '\n')
	return err
}

// Matchbox returns a data directory for a Matchbox server at the URL base.
func Matchbox(nodes []Node, base string) (Tree, error) {
	tree := Tree{}
	for _, n := range nodes {
		if !n.Boots() {
			// Matchbox would treat it as a template anywhere else.
			if err := tree.addSeed(AssetsDir+"/nocloud", n); err != nil {
				return nil, err
			}
			continue
		} else if n.Withdrawn {
			continue
		}
		boot, err := n.Boot(base+"/"+AssetsDir, base+"/ignition?mac="+hyphenated(n.MACs[0]))
		if err != nil {
			return nil, err
		}
		// Only a name that ends in .ign is served as it is.
		profile := matchboxProfile{ID: n.Name, Name: n.Name, Ignition: n.Name + ".ign"}
		profile.Boot.Kernel, profile.Boot.Initrd, profile.Boot.Args = boot.Kernel, []string{"--name main " + boot.Initramfs}, boot.Arguments
		if tree["ignition/"+profile.Ignition], err = n.liveConfig(); err == nil {
			err = tree.addJSON("profiles/"+n.Name+".json", profile)
		}
		for i := 0; i < len(n.MACs) && err == nil; i++ {
			group := matchboxGroup{ID: n.Name, Name: n.Name, Profile: n.Name}
			if group.Selector.MAC = n.MACs[i]; i > 0 {
				group.ID += "_" + hyphenated(n.MACs[i])
			}
			err = tree.addJSON("groups/"+group.ID+".json", group)
		}
		if err != nil {
			return nil, err
		}
	}
	return tree, nil
}

// IPXE returns the files for a plain web server at the URL base, including a dnsmasq config that sends machines to it.
func IPXE(nodes []Node, base string) (Tree, error) {
	tree := Tree{}
	var entry, hosts strings.Builder
	entry.WriteString("#!ipxe\n")
	for _, n := range nodes {
		if !n.Boots() {
			if err := tree.addSeed("nocloud", n); err != nil {
				return nil, err
			}
			tree["ipxe/"+n.Name+".ipxe"] = fmt.Appendf(nil, "#!ipxe\n# Boot this node's own image with ds=nocloud;s=%s/nocloud/%s/\nexit 1\n", base, n.Name)
			continue
		} else if n.Withdrawn {
			continue
		}
		boot, err := n.Boot(base+"/"+AssetsDir, base+"/configs/"+n.Name+".ign")
		if err == nil {
			tree["configs/"+n.Name+".ign"], err = n.liveConfig()
		}
		if err != nil {
			return nil, err
		}
		tree["ipxe/"+n.Name+".ipxe"] = []byte(boot.Script(""))
		for _, mac := range n.MACs {
			fmt.Fprintf(&entry, "iseq ${netX/mac} %s && chain --replace --autofree %s/ipxe/%s.ipxe ||\n", mac, base, n.Name)
			fmt.Fprintf(&hosts, "dhcp-mac=set:bootsmith,%s\n", mac)
		}
	}
	tree["boot.ipxe"] = []byte(entry.String() + "exit 1\n")
	tree["dnsmasq.conf"] = []byte(dnsmasq(hosts.String(), base))
	return tree, nil
}

func dnsmasq(hosts, base string) string {
	text := "# For the dnsmasq that gives these machines their addresses. Its TFTP root needs iPXE under the names below.\n" +
		hosts + "enable-tftp\ndhcp-userclass=set:ipxe,iPXE\n"
	for _, loader := range netboot.Loaders {
		tag := strings.ReplaceAll(loader.Name, ".", "-")
		for _, code := range loader.Codes {
			text += fmt.Sprintf("dhcp-match=set:%s,option:client-arch,%d\n", tag, code)
		}
		text += fmt.Sprintf("dhcp-boot=tag:bootsmith,tag:!ipxe,tag:%s,%s\n", tag, loader.Name)
	}
	return text + "dhcp-boot=tag:bootsmith,tag:ipxe," + base + "/boot.ipxe\n"
}
