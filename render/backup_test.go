package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestOnlyControlPlanesHoldTheBucketsLogin(t *testing.T) {
	const recipient = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"
	nodes := Header + "nodes: [{name: cp1, roles: [control-plane]}, {name: e1, roles: [etcd]}, {name: w1}]\n"
	all := machines(t, nodes+"secrets: {recipients: ["+recipient+"]}\nbackup: {to: S3://bucket/prod/, every: 1h}\n")
	upload := all["cp1"].Files["/etc/bootsmith/upload.env"].Content
	assert.Contains(t, upload, `BACKUP_TO="s3://bucket/prod"`)
	assert.Contains(t, upload, `RCLONE_S3_ENV_AUTH="true"`)
	assert.NotContains(t, all["e1"].Files, "/etc/bootsmith/upload.env")
	assert.Contains(t, all["e1"].Files["/etc/bootsmith/node.env"].Content, `BACKUP_EVERY="3600"`)
	assert.NotContains(t, all["w1"].Files, "/etc/bootsmith/backup.sh")
	assert.NotContains(t, machines(t, nodes+"backup: {enabled: false}\n")["e1"].Files, "/etc/bootsmith/backup.sh")
}
