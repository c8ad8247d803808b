package kube

import (
	"math"
	"strconv"
	"strings"
	"time"
)

const backupTime = "-20060102-150405"

// BackupName returns the file name of a cluster's backup, as the nodes' scripts write it too. An encrypted one adds .age.
func BackupName(cluster string, taken time.Time) string {
	return cluster + taken.UTC().Format(backupTime) + ".db"
}

// BackupTime returns the time in the name of one of this cluster's backups, or the zero time for any other name.
func BackupTime(cluster, name string) time.Time {
	rest, isOwn := strings.CutPrefix(strings.TrimSuffix(name, ".age"), cluster)
	taken, err := time.Parse(backupTime+".db", rest)
	if !isOwn || err != nil {
		return time.Time{}
	}
	return taken
}

// EtcdQuota returns the size in bytes at which an etcd with these flags stops taking writes.
func EtcdQuota(flags map[string]string) int64 {
	switch quota, _ := strconv.ParseInt(flags["quota-backend-bytes"], 0, 64); { // etcd would not start with a bad one
	case quota == 0:
		return 2 << 30
	case quota < 0:
		return math.MaxInt64
	default:
		return quota
	}
}
