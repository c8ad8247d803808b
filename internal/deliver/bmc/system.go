// Package bmc has a machine's BMC boot it once, from the network or from an image, over Redfish.
//
// The ways in which real BMCs depart from the standard are those that OpenStack's sushy has recorded.
package bmc

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/redfish"
	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/refusal"
)

// Access says how to reach a node's BMC, whose password has been read.
type Access struct {
	Node string
	cluster.BMC
	// Roots verify the certificate, unless its fingerprint is pinned.
	Roots *x509.CertPool
	// Dial, if it is not nil, makes the connections, with no proxy.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A System is one machine, and a session with its BMC. One goroutine uses it at a time.
//
// An interruption never cuts a request short, because the BMC might carry it out all the same, and leave a session or a
// medium that nobody knows of.
type System struct {
	access    Access
	transport *transport
	api       *gofish.APIClient
	uri       string
	// target is what PrepareBoot has chosen to boot from, and drive the URI of its virtual drive, if any.
	target redfish.BootSourceOverrideTarget
	drive  string
	// image is the URL that the drive may hold.
	image     string
	isLeftOff bool
}

// Open logs in, and finds the machine. It changes nothing. The System must be closed, as a BMC has only a few sessions.
func Open(ctx context.Context, access Access) (*System, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &System{access: access, transport: newTransport(access)}
	if err := s.logIn(); err != nil {
		return nil, s.explain("log in", err)
	}
	if err := s.findSystem(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close logs out. A nil System needs none.
func (s *System) Close() {
	if s != nil {
		s.api.Logout()
	}
}

// logIn tries the password once, as a BMC locks an account after a few failures.
func (s *System) logIn() error {
	config := gofish.ClientConfig{
		Endpoint: s.access.URL, Username: s.access.Username, Password: s.access.Password.Value,
		HTTPClient: &http.Client{Transport: s.transport, Timeout: requestTimeout},
	}
	api, err := gofish.Connect(config)
	hasNoLink := err != nil && strings.Contains(err.Error(), "no target provided") // gofish has no type for this
	if hasNoLink || hasStatus(err, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented) {
		config.BasicAuth = true
		api, err = gofish.Connect(config)
	}
	if err == nil {
		s.api = api
	}
	return err
}

func (s *System) findSystem(ctx context.Context) error {
	var systems []*redfish.ComputerSystem
	err := s.try(ctx, func() (err error) {
		systems, err = s.api.Service.Systems()
		return err
	})
	if err != nil {
		return s.explain("list its systems", err)
	}
	wanted := s.access.System
	var ids []string
	for _, system := range systems {
		if system.ID == wanted || wanted == "" && len(systems) == 1 {
			s.uri = system.ODataID
			return nil
		}
		ids = append(ids, strictyaml.Printable(system.ID))
	}
	slices.Sort(ids)
	switch {
	case len(ids) == 0:
		return s.refuse(refusal.BMCUnreachable, "controls no machine")
	case wanted == "":
		return s.refuse(refusal.BMCSystem, "has several systems: %s", words.Some(ids))
	}
	return s.refuse(refusal.BMCSystem, "has no system %s, only %s", strictyaml.Quote(wanted), words.Some(ids))
}

func (s *System) read(ctx context.Context) (system *redfish.ComputerSystem, err error) {
	err = s.try(ctx, func() error {
		system, err = redfish.GetComputerSystem(s.api, s.uri)
		return err
	})
	return system, err
}

// get decodes a resource, for the properties that gofish leaves out. It returns the resource's ETag.
func (s *System) get(uri string, into any) (etag string, err error) {
	response, err := s.api.Get(uri)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	return response.Header.Get("ETag"), json.NewDecoder(response.Body).Decode(into)
}

// patch sends the resource's ETag, without which some BMCs refuse. Others accept only its strong form, or none.
func (s *System) patch(uri string, change any) error {
	etag, err := s.get(uri, &struct{}{})
	if err != nil {
		return err
	}
	for _, form := range slices.Compact([]string{etag, strings.TrimPrefix(etag, "W/"), ""}) {
		headers := map[string]string{}
		if form != "" {
			headers["If-Match"] = form
		}
		var response *http.Response
		if response, err = s.api.PatchWithHeaders(uri, change, headers); err == nil {
			return response.Body.Close()
		} else if !hasStatus(err, http.StatusPreconditionFailed) {
			break
		}
	}
	return err
}

// CheckMACs refuses a machine that has none of the node's MAC addresses. Many BMCs list none, which passes.
func (s *System) CheckMACs(ctx context.Context, wanted []string) error {
	var cards []*redfish.EthernetInterface
	err := s.try(ctx, func() error {
		system, err := redfish.GetComputerSystem(s.api, s.uri)
		if err == nil {
			cards, err = system.EthernetInterfaces()
		}
		return err
	})
	if err != nil && !hasStatus(err, http.StatusNotFound, http.StatusNotImplemented) {
		return s.explain("list the machine's network cards", err)
	}
	var listed []string
	for _, card := range cards {
		for _, text := range []string{card.MACAddress, card.PermanentMACAddress} {
			// A machine that is off may show only zeros.
			if mac, err := net.ParseMAC(text); err == nil && slices.Max(mac) > 0 {
				listed = append(listed, mac.String())
			}
		}
	}
	if len(listed) == 0 || slices.ContainsFunc(wanted, func(mac string) bool { return slices.Contains(listed, mac) }) {
		return nil
	}
	slices.Sort(listed)
	return s.refuse(refusal.BMCOtherMachine, "controls a machine that does not have the MAC address %s, but %s",
		wanted[0], words.Some(slices.Compact(listed)))
}

// Each calls do for many BMCs at once, and goes on after a failure. It returns the refusals of all.
func Each(count int, do func(i int) error) error {
	const atOnce = 32
	failures := make([]error, count)
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error {
			failures[i] = do(i)
			return nil
		})
	}
	_ = group.Wait() // none fails
	return refusal.Join(failures...)
}
