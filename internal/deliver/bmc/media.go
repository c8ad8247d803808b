package bmc

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/redfish"

	"example.com/bootsmith/internal/refusal"
)

// drives lists the machine's virtual drives. Newer BMCs have them under the system, and older ones under its manager.
func (s *System) drives() ([]*redfish.VirtualMedia, error) {
	system, err := redfish.GetComputerSystem(s.api, s.uri)
	if err != nil {
		return nil, err
	}
	drives, err := system.VirtualMedia()
	if len(drives) > 0 || err != nil && !hasStatus(err, http.StatusNotFound) {
		return drives, err
	}
	managers, err := system.ManagedBy()
	if err == nil && len(managers) == 0 {
		// Huawei's systems do not name their manager. Of several, one might be another machine's.
		if managers, err = s.api.Service.Managers(); len(managers) > 1 {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	for _, manager := range managers {
		more, err := manager.VirtualMedia()
		if err != nil {
			return nil, err
		}
		drives = append(drives, more...)
	}
	return drives, nil
}

func (s *System) findDrive(ctx context.Context) error {
	var drives []*redfish.VirtualMedia
	err := s.try(ctx, func() (err error) {
		drives, err = s.drives()
		return err
	})
	if err != nil {
		return s.explain("list its virtual drives", err)
	}
	drives = slices.DeleteFunc(drives, func(drive *redfish.VirtualMedia) bool {
		return !slices.Contains(drive.MediaTypes, redfish.CDMediaType) && !slices.Contains(drive.MediaTypes, redfish.DVDMediaType)
	})
	if len(drives) == 0 {
		return s.refuse(refusal.BMCCannot, "has no virtual CD drive")
	}
	// Always the same one, so that it is the one in which a killed command has left its image.
	slices.SortFunc(drives, func(a, b *redfish.VirtualMedia) int { return strings.Compare(a.ODataID, b.ODataID) })
	hasAction := func(drive *redfish.VirtualMedia) bool { return drive.SupportsMediaInsert }
	s.drive = drives[max(slices.IndexFunc(drives, hasAction), 0)].ODataID
	return nil
}

func (s *System) readDrive() (*redfish.VirtualMedia, error) {
	drive, err := redfish.GetVirtualMedia(s.api, s.drive)
	if err == nil {
		drive.DisableEtagMatch(true) // the ETag is the drive's, and not its actions'
	}
	return drive, err
}

// insert puts the image in place of whatever the drive holds.
func (s *System) insert(ctx context.Context, image string, change func(what string, request func() error) error) error {
	if err := change("empty its virtual drive", s.requestEject); err != nil {
		return err
	}
	if err := s.awaitDrive(ctx, "empty its virtual drive", false); err != nil {
		return err
	}
	const what = "insert the image"
	s.image = image
	err := change(what, s.requestInsert)
	if err == nil {
		err = s.awaitDrive(ctx, what, true)
	}
	if refusals, refused := errors.AsType[refusal.Refusals](err); refused && refusals[0].Reason == refusal.BMCFailed {
		refusals[0].Reason = refusal.BMCCannotMount
	}
	return err
}

func (s *System) requestInsert() error {
	drive, err := s.readDrive()
	switch {
	case err != nil, drive.Inserted: // by a request that seemed to fail
		return err
	case !drive.SupportsMediaInsert: // as on Lenovo's
		return s.patch(s.drive, map[string]any{"Image": s.image, "Inserted": true, "WriteProtected": true})
	}
	// Supermicro's refuse Inserted and WriteProtected, which are true by default. Nokia's need the protocol.
	request := redfish.VirtualMediaConfig{Image: s.image}
	err = drive.InsertMediaConfig(request)
	if hasStatus(err, http.StatusBadRequest) && strings.Contains(err.Error(), "TransferProtocolType") {
		scheme, _, _ := strings.Cut(s.image, ":")
		request.TransferProtocolType = redfish.TransferProtocolType(strings.ToUpper(scheme))
		err = drive.InsertMediaConfig(request)
	}
	return err
}

func (s *System) requestEject() error {
	drive, err := s.readDrive()
	switch {
	case err != nil, !drive.Inserted && drive.Image == "": // some BMCs refuse to eject nothing
		return err
	case !drive.SupportsMediaEject:
		return s.patch(s.drive, map[string]any{"Image": nil, "Inserted": false})
	}
	if err := drive.EjectMedia(); drive.Inserted {
		return err
	}
	return nil // a drive may go on naming an image that it no longer holds
}

func (s *System) awaitDrive(ctx context.Context, what string, isInserted bool) error {
	return s.await(ctx, what, func() (bool, error) {
		drive, err := s.readDrive()
		return err == nil && drive.Inserted == isInserted, err
	})
}

// Eject takes out the image, if BootOnce may have inserted it. It also works after the command was interrupted.
func (s *System) Eject(ctx context.Context) error {
	if s.image == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	const what = "eject the image"
	err := s.explain(what, s.try(ctx, s.requestEject))
	if err == nil {
		err = s.awaitDrive(ctx, what, false)
	}
	s.image = ""
	if refusals, refused := errors.AsType[refusal.Refusals](err); refused {
		refusals[0].Reason = refusal.BMCStillInserted
	}
	return err
}
