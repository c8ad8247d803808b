package fakebmc

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"
)

type system struct {
	Machine
	// source and enabled are the boot override.
	source, enabled string
	// settled is when the last change of power is over.
	settled time.Time
	// image is in the CD drive.
	image string
}

func (s *system) uri() string        { return root + "/Systems/" + s.ID }
func (s *system) managerURI() string { return root + "/Managers/" + s.ID }

func (s *system) powerState() string {
	state := "Off"
	if s.IsOn {
		state = "On"
	}
	if time.Now().Before(s.settled) {
		return "Powering" + state
	}
	return state
}

func (b *BMC) record(s *system, change string) { b.changes = append(b.changes, s.ID+": "+change) }

func (b *BMC) resetTypes() []string {
	if b.quirks.ResetTypes != nil {
		return b.quirks.ResetTypes
	}
	return []string{"On", "ForceOff", "GracefulShutdown", "ForceRestart"}
}

func (b *BMC) bootSources() []string {
	if b.quirks.BootSources != nil {
		return b.quirks.BootSources
	}
	return []string{"None", "Pxe", "Cd", "Hdd"}
}

func (b *BMC) addSystem(s *system) {
	b.routes.HandleFunc("GET "+s.uri(), func(w http.ResponseWriter, _ *http.Request) { b.sendWithETag(w, b.describe(s)) })
	writable := s.uri()
	if b.quirks.SettingsObject {
		writable += "/Settings"
		b.routes.HandleFunc("GET "+writable, func(w http.ResponseWriter, _ *http.Request) {
			b.sendWithETag(w, resource(writable, "ComputerSystem.v1_13_0", object{"Boot": b.describe(s)["Boot"]}))
		})
	}
	b.routes.HandleFunc("PATCH "+writable, func(w http.ResponseWriter, r *http.Request) { b.setBoot(w, r, s) })
	b.routes.HandleFunc("POST "+s.uri()+resetAction, func(w http.ResponseWriter, r *http.Request) { b.reset(w, r, s) })

	cards := s.uri() + "/EthernetInterfaces"
	var ids []string
	for i, mac := range s.MACs {
		ids = append(ids, strconv.Itoa(i+1))
		uri := cards + "/" + ids[i]
		b.get(uri, func() object { return resource(uri, "EthernetInterface.v1_4_1", object{"MACAddress": mac}) })
	}
	b.get(cards, func() object { return collection(cards, "EthernetInterface", ids...) })
}

const resetAction = "/Actions/ComputerSystem.Reset"

func (b *BMC) describe(s *system) object {
	properties := object{
		"Manufacturer": cmp.Or(b.quirks.Manufacturer, "Contoso"), "SystemType": "Physical", "PowerState": s.powerState(),
		"Boot": object{
			"BootSourceOverrideEnabled": s.enabled, "BootSourceOverrideMode": "UEFI", "BootSourceOverrideTarget": s.source,
			"BootSourceOverrideTarget@Redfish.AllowableValues": b.bootSources(),
		},
		"EthernetInterfaces": link(s.uri() + "/EthernetInterfaces"),
		"Links":              object{"ManagedBy": []object{link(s.managerURI())}},
		"Actions": object{"#ComputerSystem.Reset": object{
			"target": s.uri() + resetAction, "ResetType@Redfish.AllowableValues": b.resetTypes(),
		}},
	}
	if b.quirks.SettingsObject {
		properties["@Redfish.Settings"] = object{"SettingsObject": link(s.uri() + "/Settings")}
	}
	if b.quirks.MediaUnderSystem {
		properties["VirtualMedia"] = link(b.drivesURI(s))
	}
	return resource(s.uri(), "ComputerSystem.v1_13_0", properties)
}

func (b *BMC) setBoot(w http.ResponseWriter, r *http.Request, s *system) {
	var change struct {
		Boot struct{ BootSourceOverrideTarget, BootSourceOverrideEnabled string }
	}
	if !b.checkETag(w, r) || !decode(w, r, &change) {
		return
	}
	source := cmp.Or(change.Boot.BootSourceOverrideTarget, s.source)
	enabled := cmp.Or(change.Boot.BootSourceOverrideEnabled, s.enabled)
	if !slices.Contains(b.bootSources(), source) || !slices.Contains([]string{"Disabled", "Once", "Continuous"}, enabled) {
		Fail(w, http.StatusBadRequest, "PropertyValueNotInList", "The value is not in the list of acceptable values.")
		return
	}
	s.source, s.enabled = source, enabled
	b.record(s, "boot "+source+" "+enabled)
	w.WriteHeader(http.StatusNoContent)
}

func (b *BMC) reset(w http.ResponseWriter, r *http.Request, s *system) {
	var action struct{ ResetType string }
	if !b.checkETag(w, r) || !decode(w, r, &action) {
		return
	}
	kind := action.ResetType
	stops, starts := kind != "On" && kind != "ForceOn", kind != "ForceOff" && kind != "GracefulShutdown"
	switch {
	case !slices.Contains(b.resetTypes(), kind):
		Fail(w, http.StatusBadRequest, "ActionParameterNotSupported", "The value of ResetType is not supported.")
		return
	case stops != s.IsOn || time.Now().Before(s.settled):
		Fail(w, http.StatusConflict, "ResourceInUse", "The server is "+s.powerState()+".")
		return
	}
	b.record(s, kind)
	s.IsOn, s.settled = starts, time.Now().Add(b.quirks.PowerDelay)
	if stops && s.OnStop != nil {
		s.OnStop()
	}
	if starts {
		s.start()
	}
	w.WriteHeader(http.StatusNoContent)
}

func (s *system) start() {
	source := s.source
	if s.enabled == "Disabled" {
		source = "None"
	}
	if s.enabled == "Once" {
		s.source, s.enabled = "None", "Disabled"
	}
	if s.OnStart != nil {
		s.OnStart(source, s.image)
	}
}
