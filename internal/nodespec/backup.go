package nodespec

import (
	"cmp"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/profile"
)

// How many snapshots stay, unless backup.keep says.
const (
	keptOnNode   = 3
	keptInBucket = 14
)

// SavesSnapshots is also true of a control plane that is no member: unlike an etcd host, it can be reached and changed.
func SavesSnapshots(c *cluster.Cluster, node cluster.Node) bool {
	return *c.Backup.Enabled && (node.Has(cluster.RoleEtcd) || node.Has(cluster.RoleControlPlane))
}

func (d *Describer) uploads(node cluster.Node) bool {
	return d.topology.Backup.To != "" && node.Has(cluster.RoleControlPlane)
}

func (d *Describer) setBackupSchedule(env *nodefiles.Environment) {
	backup := d.topology.Backup
	env.Set("CLUSTER_NAME", d.topology.Name)
	env.Set("BACKUP_EVERY", strconv.Itoa(int(backup.Every.Seconds())))
	env.Set("BACKUP_KEEP", strconv.Itoa(cmp.Or(backup.Keep, keptOnNode)))
}

// uploadEnvironment returns the content of upload.env, for upload.sh and for rclone.
func (d *Describer) uploadEnvironment(node cluster.Node) string {
	c, backup := d.topology.Cluster, d.topology.Backup
	var env nodefiles.Environment
	for _, tool := range download.BackupTools(c, node.Arch) {
		pinned := downloadOf(tool)
		env.Set(strings.ToUpper(tool.Artifact), pinned.SHA256, pinned.URL)
	}
	// Not UNZIP, from which unzip would take its arguments.
	env.Set("UNPACK_ZIP", profile.OSes()[node.OS].Unzip)
	env.Set("RECIPIENTS", recipientList(c.Secrets.Recipients))
	env.Set("BACKUP_TO", backup.To)
	env.Set("UPLOAD_KEEP", strconv.Itoa(cmp.Or(backup.Keep, keptInBucket)))
	provider := "Other"
	if backup.Endpoint == "" {
		provider = "AWS"
	}
	env.Set("RCLONE_S3_PROVIDER", provider)
	env.Set("RCLONE_S3_ENDPOINT", backup.Endpoint)
	env.Set("RCLONE_S3_REGION", backup.Region)
	// A mistyped bucket must not be created.
	env.Set("RCLONE_S3_NO_CHECK_BUCKET", "true")
	if login := backup.Credentials; login != nil {
		env.Set("RCLONE_S3_ACCESS_KEY_ID", login.AccessKey.Value)
		env.Set("RCLONE_S3_SECRET_ACCESS_KEY", login.SecretKey.Value)
	} else {
		env.Set("RCLONE_S3_ENV_AUTH", "true")
	}
	return env.String()
}

// recipientList joins the keys with commas, and so leaves out the comments of SSH keys.
func recipientList(recipients []string) string {
	var keys []string
	for _, recipient := range recipients {
		fields := strings.Fields(recipient)
		keys = append(keys, strings.Join(fields[:min(len(fields), 2)], " "))
	}
	return strings.Join(keys, ",")
}
