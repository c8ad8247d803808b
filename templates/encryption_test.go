package templates_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKeptDataMustBeEncryptedJustAsTheNodeIs(t *testing.T) {
	const stubs = `fail() { echo "$*"; exit; }; unlock() { volume=inner; }; probe() { echo "what $2 holds"; }
device=sdb path=/data filesystem=ext4`
	for _, test := range []struct {
		encryption, holds string
		ours, wipe        bool
		want              string
	}{
		{"tpm2", "crypto_LUKS", true, true, "^what inner holds$"},
		{"", "crypto_LUKS", true, true, "is encrypted and this node is not; .* keep: false"},
		{"tpm2", "ext4", true, true, "not encrypted; .* keep: false"},
		{"tpm2", "xfs", true, true, "not encrypted"},
		{"tpm2", "ext4", false, false, "not encrypted; .* wipe: true"},
		// The usual rules decide these.
		{"tpm2", "ext4", false, true, "^ext4$"},
		{"tpm2", "crypto_LUKS", false, false, "^crypto_LUKS$"},
		{"", "ext4", true, false, "^ext4$"},
	} {
		script := fmt.Sprintf("%s ENCRYPTION=%s holds=%s ours=%t wipe=%t; look_inside; echo $holds",
			stubs, test.encryption, test.holds, test.ours, test.wipe)
		assert.Regexp(t, test.want, filter(t, "disks.sh", script, ""), test)
	}
}

// As btrfs-progs prints its trees: a chunk with one copy and one with two, and then three files.
const btrfsTrees = `	item 1 key (FIRST_CHUNK_TREE CHUNK_ITEM 5242880) itemoff 3817 itemsize 80
		length 8388608 owner 2 stripe_len 65536 type DATA|METADATA|single
			stripe 0 devid 1 offset 5242880
	item 2 key (FIRST_CHUNK_TREE CHUNK_ITEM 13631488) itemoff 3705 itemsize 112
		length 8388608 owner 2 stripe_len 65536 type DATA|DUP
			stripe 0 devid 1 offset 40960000
			stripe 1 devid 1 offset 81920000
	item 7 key (257 EXTENT_DATA 0) itemoff 3000 itemsize 53
		extent data disk byte 5242880 nr 4096
	item 8 key (258 EXTENT_DATA 0) itemoff 2947 itemsize 53
		extent data disk byte 5246976 nr 20480
		extent data offset 0 nr 131072 ram 131072
	item 9 key (258 EXTENT_DATA 131072) itemoff 2894 itemsize 53
		extent data disk byte 13639680 nr 4096
	item 10 key (258 EXTENT_DATA 135168) itemoff 2841 itemsize 53
		extent data disk byte 0 nr 0
	item 11 key (2580 EXTENT_DATA 0) itemoff 2788 itemsize 53
		extent data disk byte 5267456 nr 4096`

func TestOnlyTheConfigsOwnBlocksAreErasedFromBtrfs(t *testing.T) {
	const stubs = `btrfs() { [ "$2" = rootid ] && echo 5 || cat; }; stat() { echo 258; }; dir= device= file=; `
	assert.Equal(t, "1281 5\n10002 1\n20002 1", filter(t, "erase.sh", stubs+"btrfs_blocks", btrfsTrees))
}
