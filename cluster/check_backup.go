package cluster

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/s3url"
	"example.com/bootsmith/internal/base/strictyaml"
)

var regionName = regexp.MustCompile(`^[a-z0-9-]*$`)

func (c *checker) checkBackup() {
	b, here := &c.Backup, at("backup")
	b.Enabled = cmp.Or(b.Enabled, new(true))
	b.Every = cmp.Or(b.Every, 12*time.Hour)
	c.checkBucket(here.At("to"), &b.To)
	switch {
	case b.To == "":
	case !*b.Enabled:
		c.fail(here.At("to"), "backup.enabled is false, so nothing would be uploaded", "Remove one of the two keys.")
	case len(c.Secrets.Recipients) == 0:
		c.fail(here.At("to"), "backups are encrypted before they leave a node, and there is no key to encrypt them to",
			"Run `age-keygen -o key.txt`, and list the public key in secrets.recipients.")
	}
	c.checkBucket(at("userData", "uploadTo"), &c.UserData.UploadTo)
	if c.UserData.UploadTo != "" && c.UserData.Pointer == "" {
		c.fail(at("userData", "uploadTo"), "userData.uploadTo needs userData.pointer", "Add the URL at which machines read that folder.")
	}
	c.checkStore(here)
}

func (c *checker) checkBucket(here strictyaml.Path, text *string) {
	if *text == "" {
		return
	}
	location, err := s3url.Parse(*text)
	if err != nil {
		c.fail(here, here.String()+" is not a folder of a bucket: "+err.Error(), "Write it as s3://BUCKET/FOLDER, and put the store's own URL in backup.endpoint.")
	}
	*text = location.String()
}

func (c *checker) checkStore(here strictyaml.Path) {
	b := &c.Backup
	if b.Endpoint != "" {
		c.checkBaseURL(here.At("endpoint"), &b.Endpoint, "Put the keys under backup.credentials.", "https", "http")
	}
	if parsed, err := url.Parse(b.Endpoint); err == nil && parsed.Host != "" && parsed.Path != "" {
		c.fail(here.At("endpoint"), "backup.endpoint cannot have a path", "Put the bucket and its folder in backup.to.")
	}
	if b.Region = strings.ToLower(b.Region); !regionName.MatchString(b.Region) {
		c.fail(here.At("region"), quote(b.Region)+" is not the name of a region", "Write it as in eu-central-1.")
	}
	if login := b.Credentials; login != nil {
		c.addSecret(here.At("credentials").At("accessKey"), login.AccessKey, secretPassword)
		c.addSecret(here.At("credentials").At("secretKey"), login.SecretKey, secretPassword)
	}
}
