package bootimage

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakeimage"
)

var someLive = Live{Ignition: []byte(`{"ignition": {"version": "3.4.0"}}`), KernelArgs: []string{"console=ttyS0", "nomodeset"}}

func save(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "vendor")
	require.NoError(t, os.WriteFile(path, content, 0o644))
	return path
}

// written returns the path and the content of the image that write makes.
func written(t *testing.T, write func(context.Context, *os.File, Live) error, live Live) (string, []byte) {
	out, err := os.Create(filepath.Join(t.TempDir(), "node.iso"))
	require.NoError(t, err)
	require.NoError(t, write(t.Context(), out, live))
	require.NoError(t, out.Close())
	image, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	return out.Name(), image
}

func openCoreOS(t *testing.T, image []byte) *CoreOS {
	system, err := OpenCoreOS(save(t, image))
	require.NoError(t, err)
	return system
}

func TestCoreOSChangesOnlyItsAreas(t *testing.T) {
	files := fakeimage.CoreOSFiles()
	vendor := fakeimage.ISO(t, files)
	path, image := written(t, openCoreOS(t, vendor).Write, someLive)

	initrd := fakeimage.ReadISO(t, path, fakeimage.IgnitionFile)
	assert.Equal(t, []fakeimage.Member{{Name: "config.ign", Mode: 0o100600, Content: string(someLive.Ignition)}}, fakeimage.Initramfs(t, initrd))
	restored := bytes.Replace(image, initrd, make([]byte, len(initrd)), 1)

	const added = " console=ttyS0 nomodeset"
	for _, name := range []string{fakeimage.GRUBFile, fakeimage.ISOLinuxFile} {
		config := fakeimage.ReadISO(t, path, name)
		assert.Equal(t, strings.Replace(files[name], "\n"+strings.Repeat("#", len(added)), added+"\n", 1), string(config))
		restored = bytes.Replace(restored, config, []byte(files[name]), 1)
	}
	assert.True(t, bytes.Equal(vendor, restored), "a byte outside the areas has changed")
}

func TestCoreOSTakesAnAreaThatIsPartOfAFile(t *testing.T) {
	files := fakeimage.CoreOSFiles()
	files["images/cdboot.img"] = "head" + string(make([]byte, 1000)) + "tail"
	files["coreos/igninfo.json"] = `{"file": "images/cdboot.img", "offset": 4, "length": 1000}`
	path, _ := written(t, openCoreOS(t, fakeimage.ISO(t, files)).Write, someLive)
	content := fakeimage.ReadISO(t, path, "images/cdboot.img")
	assert.Equal(t, "headtail", string(content[:4])+string(content[1004:]))
	assert.Equal(t, string(someLive.Ignition), fakeimage.Initramfs(t, content[4:1004])[0].Content)
}

func TestCoreOSRefusesWhatDoesNotFit(t *testing.T) {
	system := openCoreOS(t, fakeimage.ISO(t, fakeimage.CoreOSFiles()))
	longest := strings.Repeat("a", fakeimage.ArgsSize-len(fakeimage.DefaultArgs+" \n"))
	assert.NoError(t, system.Check(Live{Ignition: fakeimage.Noise(fakeimage.IgnitionSize - 1000), KernelArgs: []string{longest}}))
	assert.ErrorContains(t, system.Check(Live{Ignition: fakeimage.Noise(fakeimage.IgnitionSize)}), "has room for 262144")
	assert.ErrorContains(t, system.Check(Live{KernelArgs: []string{longest + "ab"}}), "2 bytes too long")
}

// withGPT gives an image the header of a partition table with that many entries.
func withGPT(image []byte, entries uint32) []byte {
	image = slices.Clone(image)
	copy(image[512:], "EFI PART")
	binary.LittleEndian.PutUint64(image[512+72:], 2)
	binary.LittleEndian.PutUint32(image[512+80:], entries)
	binary.LittleEndian.PutUint32(image[512+84:], 128)
	return image
}

// withEndlessRecord makes the root directory's Rock Ridge fields continue in themselves.
func withEndlessRecord(t *testing.T, image []byte) []byte {
	image = slices.Clone(image)
	start := bytes.Index(image, []byte("CE\x1c\x01"))
	require.Positive(t, start)
	for i, value := range []int{start / Sector, start % Sector, 28} {
		binary.LittleEndian.PutUint32(image[start+4+8*i:], uint32(value))
		binary.BigEndian.PutUint32(image[start+8+8*i:], uint32(value))
	}
	return image
}

func TestCoreOSRefusesAnISOThatItCannotUse(t *testing.T) {
	good := fakeimage.ISO(t, fakeimage.CoreOSFiles())
	edited := func(name, from, to string) []byte {
		files := fakeimage.CoreOSFiles()
		require.Contains(t, files[name], from)
		files[name] = strings.Replace(files[name], from, to, 1)
		return fakeimage.ISO(t, files)
	}
	patched := func(offset int, content []byte) []byte {
		image := slices.Clone(good)
		copy(image[offset:], content)
		return image
	}
	_, customized := written(t, openCoreOS(t, withGPT(good, 128)).Write, someLive)
	const igninfo, kargs, rootSizeField = "coreos/igninfo.json", "coreos/kargs.json", 166
	for name, c := range map[string]struct {
		image []byte
		want  string
	}{
		"empty":            {nil, "no ISO 9660 image"},
		"noise":            {fakeimage.Noise(100_000), "no ISO 9660 image"},
		"truncated":        {good[:200_000], "ends after 200000 of its"},
		"no directories":   {patched(17*Sector, fakeimage.Noise(20*Sector)), "directories are damaged"},
		"huge directory":   {patched(primaryDescriptor+rootSizeField, []byte{0, 0, 0, 2}), `has no "coreos/igninfo.json"`},
		"endless record":   {withEndlessRecord(t, good), "directories are damaged"},
		"another OS":       {fakeimage.ISO(t, map[string]string{"casper/vmlinuz": "kernel"}), `has no "coreos/igninfo.json"`},
		"bad JSON":         {edited(kargs, "{", "["), `"coreos/kargs.json" is damaged`},
		"no area":          {edited(igninfo, "ignition.img", "gone.img"), `has no "images/gone.img"`},
		"area is a folder": {edited(igninfo, "/ignition.img", ""), `has no "images"`},
		"area too long":    {edited(igninfo, "}", `, "length": 262145}`), "shorter than it is said to be"},
		"no boot loader":   {edited(kargs, `"files"`, `"other"`), "no place for kernel arguments"},
		"moved arguments":  {edited(fakeimage.GRUBFile, "Live", "Live!"), "are not the vendor's"},
		"added arguments":  {edited(fakeimage.GRUBFile, "metal\n######", "metal quiet\n"), "are not the vendor's"},
		"has a config":     {customized, "customized already"},
		"has a label":      {patched(FreeSector, []byte("x")), "customized already"},
		"long GPT":         {withGPT(good, 248), "partition table"},
	} {
		t.Run(name, func(t *testing.T) {
			path := save(t, c.image)
			_, err := OpenCoreOS(path)
			assert.ErrorContains(t, err, path+" is not a live ISO of Fedora CoreOS")
			assert.ErrorContains(t, err, c.want)
		})
	}
}

// The input overwrites a part of a small ISO, as whole images would be too large to mutate.
func FuzzCoreOS(f *testing.F) {
	files := fakeimage.CoreOSFiles()
	files[fakeimage.IgnitionFile] = string(make([]byte, Sector))
	good := fakeimage.ISO(f, files)
	for _, landmark := range []string{"\x01CD001", "CE\x1c\x01", "COREOS", "KARGS", "IGNITION", `{"file"`, `{"default"`} {
		offset := bytes.Index(good, []byte(landmark))
		require.Positive(f, offset, landmark)
		f.Add(uint32(offset-40), good[offset-40:offset+250], uint32(0))
	}
	f.Add(uint32(512), withGPT(good, 128)[512:604], uint32(Sector))
	path := save(f, good)
	f.Fuzz(func(t *testing.T, offset uint32, patch []byte, cut uint32) {
		image := slices.Clone(good)
		copy(image[int(offset)%len(image):], patch)
		image = image[:len(image)-int(cut)%len(image)]
		require.NoError(t, os.WriteFile(path, image, 0o644))
		system, err := OpenCoreOS(path)
		if err != nil {
			require.ErrorContains(t, err, "is not a live ISO")
			return
		}
		changes, _ := system.changes(someLive) // there are none if it does not fit
		for start, content := range changes {
			require.GreaterOrEqual(t, start, int64(primaryDescriptor), "a change lies in the system area")
			require.LessOrEqual(t, int(start)+len(content), len(image), "a change lies beyond the end")
		}
	})
}
