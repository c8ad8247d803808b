package lab

// withOSVersion has the machine report, from its next boot on, the version that its update tool has staged.
func (t Trait) withOSVersion(system string) Trait {
	return t.withBootScript("os-version", `rm -f /etc/os-release
echo "PRETTY_NAME=\"`+system+` $(cat /var/lib/staged-version 2>/dev/null || echo `+standInVersion+`)\"" >/etc/os-release
`)
}

// The registry lacks every version that /var/lib/deleted-tags lists.
const rpmOSTree = `#!/bin/sh -e
if [ "$*" = "cleanup --pending" ]; then
  rm -f /run/ostree/staged-deployment
  exit
fi
version=${3##*:}
[ "$*" = "rebase --bypass-driver ostree-image-signed:docker://quay.io/fedora/fedora-coreos:$version" ]
if grep -qsxF "$version" /var/lib/deleted-tags; then
  echo "error: Creating importer: reading manifest $version in quay.io/fedora/fedora-coreos: manifest unknown" >&2
  exit 1
fi
mkdir -p /run/ostree
touch /run/ostree/staged-deployment
echo "$version" | tee /var/lib/staged-version >>/var/lib/staged-versions
`

const flatcarUpdate = `#!/bin/sh -e
[ "$*" = "--to-version $2 --disable-afterwards" ]
if [ -e /run/update_engine_autoupdate_completed ]; then
  echo "Error: an update is staged already" >&2
  exit 1
fi
sed -i /SERVER=/d /etc/flatcar/update.conf
echo SERVER=disabled >>/etc/flatcar/update.conf
touch /run/update_engine_autoupdate_completed /run/reboot-required
echo "$2" >/var/lib/staged-version
`

const updateEngineClient = `#!/bin/sh -e
[ "$*" = -reset_status ]
systemctl is-active -q update-engine
rm -f /run/update_engine_autoupdate_completed
`

// These stand in for the update tools. They accept only bootsmith's arguments, and leave the real tools' marker files.
var (
	RPMOSTree = Trait{"usr/bin/rpm-ostree": rpmOSTree}.withOSVersion("Fedora CoreOS")

	// FlatcarUpdate refuses to run while an update is staged, as the real script does.
	FlatcarUpdate = Trait{"usr/bin/flatcar-update": flatcarUpdate, "usr/bin/update_engine_client": updateEngineClient}.
			withUnit("update-engine.service", "multi-user.target", "[Service]\nExecStart=sleep infinity\n").
			withOSVersion("Flatcar Container Linux by Kinvolk")
)
