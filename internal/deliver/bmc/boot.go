package bmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stmcginnis/gofish/common"
	"github.com/stmcginnis/gofish/redfish"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/refusal"
)

// bootSettings is the part of a system, or of its settings object, that says what it boots.
type bootSettings struct {
	Manufacturer string
	Boot         struct {
		Target  *string                            `json:"BootSourceOverrideTarget"`
		Allowed []redfish.BootSourceOverrideTarget `json:"BootSourceOverrideTarget@Redfish.AllowableValues"`
	}
	Settings struct{ SettingsObject common.Link } `json:"@Redfish.Settings"`
}

// readBootSettings also returns the URI that takes a change to them. Nokia's BMCs and iDRAC 10 have them in a settings object.
func (s *System) readBootSettings() (uri string, settings bootSettings, err error) {
	if _, err := s.get(s.uri, &settings); err != nil {
		return "", settings, err
	}
	var pending bootSettings
	object := settings.Settings.SettingsObject.String()
	if object == "" {
		return s.uri, settings, nil
	}
	if _, err := s.get(object, &pending); err != nil || pending.Boot.Target == nil {
		return s.uri, settings, err
	}
	settings.Boot.Allowed = append(settings.Boot.Allowed, pending.Boot.Allowed...)
	return object, settings, nil
}

// PrepareBoot checks that the BMC can boot the machine from an image, or else from the network. It changes nothing.
func (s *System) PrepareBoot(ctx context.Context, fromImage bool) error {
	var settings bootSettings
	err := s.try(ctx, func() (err error) {
		_, settings, err = s.readBootSettings()
		return err
	})
	if err != nil {
		return s.explain("read the boot settings", err)
	}
	allowed := settings.Boot.Allowed
	switch {
	case !fromImage:
		s.target = redfish.PxeBootSourceOverrideTarget
	// Supermicro's virtual drive is on USB, and its Cd is a real one.
	case strings.EqualFold(settings.Manufacturer, "Supermicro") && slices.Contains(allowed, "UsbCd"):
		s.target = "UsbCd"
	default:
		s.target = redfish.CdBootSourceOverrideTarget
	}
	if len(allowed) > 0 && !slices.Contains(allowed, s.target) {
		return s.refuse(refusal.BMCCannot, "does not offer the boot source %s", s.target)
	}
	if fromImage {
		return s.findDrive(ctx)
	}
	return nil
}

// A Boot is one start of a machine.
type Boot struct {
	// Image is the URL of the image, if PrepareBoot was told of one. The caller must Eject it, also after a failure.
	Image string
	// BeforeChange may stop each request that changes the machine.
	BeforeChange func(context.Context) error
}

// BootOnce cuts the machine's power, and starts it from what PrepareBoot has chosen. Later boots follow its boot order.
//
// The power goes off first: a BMC may refuse a change during POST, and the old system must not get to read the new image.
func (s *System) BootOnce(ctx context.Context, boot Boot) error {
	change := func(what string, request func() error) error {
		var stopped error
		err := s.try(ctx, func() error {
			if stopped = cmp.Or(ctx.Err(), boot.BeforeChange(ctx)); stopped != nil {
				return nil //nolint:nilerr // it is returned below, and must not be retried as a fault of the BMC
			}
			return request()
		})
		return cmp.Or(stopped, s.explain(what, err))
	}
	system, err := s.read(ctx)
	if err != nil {
		return s.explain("read the power state", err)
	}
	stop, start := chooseResets(system)
	if stop != "" {
		err := change("power the machine off", func() error {
			s.isLeftOff = true
			return s.reset(stop, redfish.OffPowerState)
		})
		if err != nil {
			return err
		}
		if err := s.awaitPower(ctx, redfish.OffPowerState); err != nil {
			return err
		}
	}
	if boot.Image != "" {
		if err := s.insert(ctx, boot.Image, change); err != nil {
			return err
		}
	}
	if err := change("set the boot source", s.overrideOnce); err != nil {
		return err
	}
	if err := change("start the machine", func() error { return s.reset(start, redfish.OnPowerState) }); err != nil {
		return err
	}
	if err := s.awaitPower(ctx, redfish.OnPowerState); err != nil {
		return err
	}
	s.isLeftOff = false
	return nil
}

// IsLeftOff reports whether BootOnce has asked for the power to go off, and has not seen it come back.
func (s *System) IsLeftOff() bool { return s.isLeftOff }

// chooseResets returns what stops the machine, or "", and what then starts it. A hung system would ignore a graceful reset.
func chooseResets(system *redfish.ComputerSystem) (stop, start redfish.ResetType) {
	// first falls back on the usual one, as a BMC need not list what it has.
	first := func(types ...redfish.ResetType) redfish.ResetType {
		isListed := func(t redfish.ResetType) bool { return slices.Contains(system.SupportedResetTypes, t) }
		return types[max(slices.IndexFunc(types, isListed), 0)]
	}
	on := first(redfish.OnResetType, redfish.ForceOnResetType)
	if system.PowerState == redfish.OffPowerState {
		return "", on
	}
	stop = first(redfish.ForceOffResetType, redfish.ForceRestartResetType, redfish.PowerCycleResetType)
	if stop != redfish.ForceOffResetType {
		return "", stop
	}
	return stop, on
}

// reset leaves a machine alone that has reached the state, because a BMC then answers with an error.
func (s *System) reset(kind redfish.ResetType, state redfish.PowerState) error {
	system, err := redfish.GetComputerSystem(s.api, s.uri)
	isRestart := kind == redfish.ForceRestartResetType || kind == redfish.PowerCycleResetType
	if err != nil || system.PowerState == state && !isRestart {
		return err
	}
	system.DisableEtagMatch(true) // the ETag is the system's, and not the action's
	return system.Reset(kind)
}

// overrideOnce leaves the mode, UEFI or legacy, as the machine has it.
func (s *System) overrideOnce() error {
	uri, _, err := s.readBootSettings()
	if err != nil {
		return err
	}
	return s.patch(uri, struct{ Boot redfish.Boot }{redfish.Boot{
		BootSourceOverrideTarget: s.target, BootSourceOverrideEnabled: redfish.OnceBootSourceOverrideEnabled,
	}})
}

const settleTimeout = 2 * time.Minute

var errNotYet = errors.New("not yet")

// await polls, because a BMC answers a request before it has carried it out.
func (s *System) await(ctx context.Context, what string, isDone func() (bool, error)) (err error) {
	waited := parallel.RetryFor(ctx, settleTimeout, func() error {
		var done bool
		err = s.try(ctx, func() (err error) {
			done, err = isDone()
			return err
		})
		if err == nil && !done {
			return errNotYet
		}
		return nil
	})
	if err = cmp.Or(ctx.Err(), err); err == nil && waited != nil {
		err = fmt.Errorf("it has accepted the request, but not carried it out in %s", settleTimeout)
	}
	return s.explain(what, err)
}

func (s *System) awaitPower(ctx context.Context, state redfish.PowerState) error {
	return s.await(ctx, "power the machine "+strings.ToLower(string(state)), func() (bool, error) {
		system, err := redfish.GetComputerSystem(s.api, s.uri)
		return err == nil && system.PowerState == state, err
	})
}
