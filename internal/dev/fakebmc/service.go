package fakebmc

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	root     = "/redfish/v1"
	sessions = root + "/SessionService/Sessions"
)

type object = map[string]any

func link(uri string) object { return object{"@odata.id": uri} }

// resource adds what every resource has. schema is as in Manager.v1_5_0.
func resource(uri, schema string, properties object) object {
	kind, _, _ := strings.Cut(schema, ".")
	maps.Copy(properties, object{"@odata.id": uri, "@odata.type": "#" + schema + "." + kind, "Id": path.Base(uri), "Name": kind})
	return properties
}

func collection(uri, kind string, ids ...string) object {
	members := []object{}
	for _, id := range ids {
		members = append(members, link(uri+"/"+id))
	}
	all := resource(uri, kind+"Collection", object{"Members": members, "Members@odata.count": len(members)})
	delete(all, "Id")
	return all
}

func send(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("OData-Version", "4.0")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have left
}

// Fail answers with a message of the Base registry.
func Fail(w http.ResponseWriter, status int, id, message string) {
	send(w, status, object{"error": object{
		"code": "Base.1.8.GeneralError", "message": "A general error has occurred. See ExtendedInfo for more information.",
		"@Message.ExtendedInfo": []object{{"MessageId": "Base.1.8." + id, "Message": message}},
	}})
}

// decode refuses any property that the request's type lacks, as a BMC refuses those that it cannot write.
func decode(w http.ResponseWriter, r *http.Request, into any) bool {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		Fail(w, http.StatusBadRequest, "PropertyUnknown", err.Error())
	}
	return err == nil
}

// etag changes with every change to any machine.
func (b *BMC) etag() string { return strconv.Quote(strconv.Itoa(len(b.changes))) }

func (b *BMC) sendWithETag(w http.ResponseWriter, body object) {
	if b.quirks.WeakETags {
		w.Header().Set("ETag", "W/"+b.etag())
	} else {
		w.Header().Set("ETag", b.etag())
	}
	send(w, http.StatusOK, body)
}

// checkETag guards a PATCH. An action's URI has no ETag, so no If-Match can match there.
func (b *BMC) checkETag(w http.ResponseWriter, r *http.Request) bool {
	wanted := b.etag()
	if b.quirks.WrongETags || r.Method != http.MethodPatch {
		wanted = ""
	}
	switch r.Header.Get("If-Match") {
	case wanted:
		return true
	case "":
		Fail(w, http.StatusPreconditionRequired, "PreconditionRequired", "A precondition header is required to change this resource.")
	default:
		Fail(w, http.StatusPreconditionFailed, "PreconditionFailed", "The ETag supplied did not match.")
	}
	return false
}

func (b *BMC) get(uri string, body func() object) {
	b.routes.HandleFunc("GET "+uri, func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, body()) })
}

func (b *BMC) addRoutes() {
	b.routes = http.NewServeMux()
	b.get("/redfish", func() object { return object{"v1": root + "/"} })
	b.get(root, b.serviceRoot)
	b.get(root+"/Systems", func() object { return collection(root+"/Systems", "ComputerSystem", b.ids...) })
	b.get(root+"/Managers", func() object { return collection(root+"/Managers", "Manager", b.ids...) })
	if !b.quirks.NoSessions {
		b.get(path.Dir(sessions), func() object {
			return resource(path.Dir(sessions), "SessionService.v1_1_8", object{"Sessions": link(sessions)})
		})
		b.get(sessions, func() object { return collection(sessions, "Session", slices.Sorted(maps.Keys(b.sessions))...) })
		b.routes.HandleFunc("POST "+sessions, b.logIn)
		b.routes.HandleFunc("DELETE "+sessions+"/{id}", func(w http.ResponseWriter, r *http.Request) {
			delete(b.sessions, r.PathValue("id"))
			w.WriteHeader(http.StatusNoContent)
		})
	}
}

func (b *BMC) serviceRoot() object {
	service := resource(root+"/", "ServiceRoot.v1_5_0", object{
		"RedfishVersion": "1.6.0", "Systems": link(root + "/Systems"), "Managers": link(root + "/Managers"), "Links": object{},
	})
	if !b.quirks.NoSessions {
		service["SessionService"], service["Links"] = link(path.Dir(sessions)), object{"Sessions": link(sessions)}
	}
	return service
}

func (b *BMC) admits(r *http.Request) bool {
	if r.URL.Path == "/redfish" || r.URL.Path == root || r.URL.Path == sessions && r.Method == http.MethodPost {
		return true
	}
	username, password, _ := r.BasicAuth()
	isInSession := slices.Contains(slices.Collect(maps.Values(b.sessions)), r.Header.Get("X-Auth-Token"))
	return isInSession || username == Username && password == Password
}

func (b *BMC) logIn(w http.ResponseWriter, r *http.Request) {
	var login struct{ UserName, Password string }
	if !decode(w, r, &login) {
		return
	}
	b.logins++
	if login.UserName != Username || login.Password != Password {
		// Redfish's messages quote the value that is wrong.
		Fail(w, http.StatusUnauthorized, "PropertyValueError", fmt.Sprintf("The value %s for Password is not valid.", login.Password))
		return
	}
	id := strconv.Itoa(b.logins)
	b.sessions[id] = rand.Text()
	w.Header().Set("X-Auth-Token", b.sessions[id])
	w.Header().Set("Location", sessions+"/"+id)
	send(w, http.StatusCreated, resource(sessions+"/"+id, "Session.v1_3_0", object{"UserName": Username}))
}
