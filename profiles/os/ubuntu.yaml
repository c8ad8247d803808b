# Ubuntu 22.04 and later
binDir: /usr/local/bin
# Python comes with cloud-init.
unzip: python3 -m zipfile -e "$1" .
packageManager: apt
# A power cut may have interrupted the last try, and one broken source fails the update.
installCommand: export DEBIAN_FRONTEND=noninteractive; dpkg --configure -a; apt-get -q update; apt-get -qy install
resolvConf: /run/systemd/resolve/resolv.conf
trust: {file: /usr/local/share/ca-certificates/bootsmith-*.crt, update: update-ca-certificates}
# Which of the two an image runs depends on its release and its cloud.
ntp:
  - {format: timesyncd, file: /etc/systemd/timesyncd.conf.d/bootsmith.conf, unit: systemd-timesyncd.service}
  - {format: chrony-drop-in, file: /etc/chrony/conf.d/bootsmith.conf, unit: chrony.service}
updateFacts: >-
  ls /run/reboot-required;
  apt-config dump APT::Periodic::Unattended-Upgrade | grep -q '"[1-9a]' && systemctl is-active unattended-upgrades
files:
  /etc/apt/apt.conf.d/99bootsmith: |
    Unattended-Upgrade::Automatic-Reboot "false";
filesWithCilium:
  /etc/systemd/networkd.conf.d/bootsmith.conf: |
    [Network]
    ManageForeignRoutes=no
    ManageForeignRoutingPolicyRules=no
