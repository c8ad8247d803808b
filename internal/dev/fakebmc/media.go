package fakebmc

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	insertAction = "/Actions/VirtualMedia.InsertMedia"
	ejectAction  = "/Actions/VirtualMedia.EjectMedia"
)

func (b *BMC) drivesURI(s *system) string {
	if b.quirks.MediaUnderSystem {
		return s.uri() + "/VirtualMedia"
	}
	return s.managerURI() + "/VirtualMedia"
}

// addManager gives a system a manager and, as iLO has, a floppy drive that comes before the CD drive.
func (b *BMC) addManager(s *system) {
	drives := b.drivesURI(s)
	b.get(s.managerURI(), func() object {
		properties := object{"ManagerType": "BMC", "Links": object{"ManagerForServers": []object{link(s.uri())}}}
		if !b.quirks.NoMedia && !b.quirks.MediaUnderSystem {
			properties["VirtualMedia"] = link(drives)
		}
		return resource(s.managerURI(), "Manager.v1_5_0", properties)
	})
	floppy, cd := drives+"/1", drives+"/2"
	b.get(drives, func() object { return collection(drives, "VirtualMedia", "1", "2") })
	b.get(floppy, func() object { return b.describeDrive(floppy, "", "Floppy", "USBStick") })
	b.routes.HandleFunc("GET "+cd, func(w http.ResponseWriter, _ *http.Request) {
		if b.quirks.MediaByPatch {
			w.Header().Set("Allow", "GET, PATCH")
		}
		b.sendWithETag(w, b.describeDrive(cd, s.image, "CD", "DVD"))
	})
	if b.quirks.MediaByPatch {
		b.routes.HandleFunc("PATCH "+cd, func(w http.ResponseWriter, r *http.Request) { b.patchDrive(w, r, s) })
		return
	}
	b.routes.HandleFunc("POST "+cd+insertAction, func(w http.ResponseWriter, r *http.Request) {
		// As on Supermicro's, Inserted and WriteProtected are refused.
		var action struct{ Image, TransferProtocolType string }
		switch {
		case !b.checkETag(w, r) || !decode(w, r, &action):
		case b.quirks.NeedsProtocol && action.TransferProtocolType == "":
			Fail(w, http.StatusBadRequest, "ActionParameterMissing", "The action requires the parameter TransferProtocolType.")
		default:
			b.insert(w, s, action.Image)
		}
	})
	b.routes.HandleFunc("POST "+cd+ejectAction, func(w http.ResponseWriter, r *http.Request) {
		// As on iLO, the empty body must be there.
		if b.checkETag(w, r) && decode(w, r, &struct{}{}) {
			b.eject(w, s)
		}
	})
}

func (b *BMC) describeDrive(uri, image string, types ...string) object {
	properties := object{"MediaTypes": types, "Image": nil, "Inserted": false, "WriteProtected": true, "ConnectedVia": "NotConnected"}
	if image != "" {
		properties["Image"], properties["Inserted"], properties["ConnectedVia"] = image, true, "URI"
	}
	if !b.quirks.MediaByPatch {
		properties["Actions"] = object{
			"#VirtualMedia.InsertMedia": object{"target": uri + insertAction},
			"#VirtualMedia.EjectMedia":  object{"target": uri + ejectAction},
		}
	}
	return resource(uri, "VirtualMedia.v1_3_0", properties)
}

func (b *BMC) patchDrive(w http.ResponseWriter, r *http.Request, s *system) {
	var change struct {
		Image                    string
		Inserted, WriteProtected bool
	}
	switch {
	case !b.checkETag(w, r) || !decode(w, r, &change):
	case change.Inserted:
		b.insert(w, s, change.Image)
	default:
		b.eject(w, s)
	}
}

func (b *BMC) insert(w http.ResponseWriter, s *system, image string) {
	if s.image != "" {
		Fail(w, http.StatusBadRequest, "ResourceInUse", "The drive holds an image already.")
		return
	}
	if _, err := request(http.MethodHead, image, "", http.StatusOK); err != nil {
		Fail(w, http.StatusBadRequest, "CouldNotEstablishConnection", "The service failed to establish a connection with the URI "+image+".")
		return
	}
	s.image = image
	b.record(s, "insert")
	w.WriteHeader(http.StatusNoContent)
}

func (b *BMC) eject(w http.ResponseWriter, s *system) {
	if s.image == "" {
		Fail(w, http.StatusBadRequest, "ResourceNotFound", "The drive is empty.")
		return
	}
	s.image = ""
	b.record(s, "eject")
	w.WriteHeader(http.StatusNoContent)
}

// ReadImage reads a part of an image as a BMC does: with a Range request, and trusting any certificate.
func ReadImage(url string, offset, length int64) ([]byte, error) {
	return request(http.MethodGet, url, fmt.Sprintf("bytes=%d-%d", offset, offset+length-1), http.StatusPartialContent)
}

func request(method, url, byteRange string, status int) ([]byte, error) {
	r, err := http.NewRequest(method, url, nil)
	if err != nil {
		return nil, err
	}
	if byteRange != "" {
		r.Header.Set("Range", byteRange)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != status {
		return nil, fmt.Errorf("HTTP %d", response.StatusCode)
	}
	return io.ReadAll(response.Body)
}
