package boot

import (
	"context"
	"errors"
	"fmt"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/deliver/bootimage"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/ops/downloads"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
)

// checkSecureBoot fails if no machine can boot with Secure Boot, and warns if only some can.
func checkSecureBoot(p *project.Project, machines []pxe.Machine) error {
	var flatcar []string
	anySigned := false
	for _, m := range machines {
		if m.HasSignedShim() {
			anySigned = true
		} else if m.Boots() {
			flatcar = append(flatcar, m.Name)
		}
	}
	unsigned := "Flatcar's shim is not signed by Microsoft, so " + words.Some(flatcar) + " cannot boot with Secure Boot"
	switch {
	case !anySigned && len(flatcar) > 0:
		return errors.New(unsigned + "\n  Turn Secure Boot off in the firmware and leave out --secure-boot, or set os to fcos")
	case !anySigned:
		return errors.New("--secure-boot is for Fedora CoreOS, and no rendered node network-boots that\n" +
			"  Give those nodes a mac and run `bootsmith render`, or leave out --secure-boot")
	case len(flatcar) > 0:
		p.Warn("%s.\n  Flatcar machines still get iPXE: turn Secure Boot off in their firmware.", unsigned)
	}
	return nil
}

// signedLoaders returns shim and GRUB by their TFTP names. It downloads the live ISOs that the bundle lacks.
func signedLoaders(ctx context.Context, p *project.Project, bundleDir string) (map[string][]byte, error) {
	isos := download.SecureBoot(p.Cluster)
	images, err := downloads.GatherOSImages(ctx, p, bundleDir, isos)
	if _, unpinned := errors.AsType[refusal.Refusals](err); unpinned || err != nil && ctx.Err() != nil {
		return nil, err
	}
	if err == nil {
		err = images.Verify()
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n  For a closed network, run `bootsmith bundle --secure-boot` outside, and bring the bundle", err)
	}
	binaries := map[string][]byte{}
	for _, iso := range isos {
		loader := netboot.UEFILoader(iso.Arch)
		binaries[loader.Shim()], binaries[loader.GRUB()], err = bootimage.ReadShimAndGRUB(images.Path(iso), loader.EFIArch)
		if err != nil {
			return nil, fmt.Errorf("%w\n  If the mirror had a wrong file, correct it, delete this one and the line of %s in cluster.lock, "+
				"and run `bootsmith lock --installer`. Otherwise choose another versions.fcos", err, iso.Artifact)
		}
	}
	return binaries, nil
}
