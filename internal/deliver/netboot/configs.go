package netboot

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"example.com/bootsmith/internal/nodeconfig/pxe"
)

func (s *Server) tokenURL(route string, m pxe.Machine, ticket Ticket) string {
	return s.httpsURL + "/" + route + "/" + m.Name + "/" + ticket.Token
}

func (s *Server) configURL(m pxe.Machine, ticket Ticket) string {
	return s.tokenURL("config", m, ticket) + "/" + m.ConfigSHA256[:16]
}

func (s *Server) installerConfig(m pxe.Machine, ticket Ticket) ([]byte, error) {
	return m.Installer(pxe.Install{
		ConfigURL: s.configURL(m, ticket), ReportURL: s.tokenURL("report", m, ticket), ServerCA: string(s.ca), Reinstall: ticket.Reinstall,
	})
}

// currentTicket returns the machine's arming. It returns a disarmed ticket if the machine's config has been retired.
func (s *Server) currentTicket(m pxe.Machine) (Ticket, error) {
	ticket, err := s.Ledger.Ticket(m)
	if !ticket.Armed(s.Now()) || s.CheckCurrent == nil {
		return ticket, err
	}
	if reason := s.CheckCurrent(m); reason != nil {
		s.Log.Error("not handing out the config of an armed node", "node", m.Name, "reason", reason)
		return ticket.disarmed(), err
	}
	return ticket, err
}

// authorize returns the machine and ticket that the request's token belongs to. If there are none, it writes the
// error response and returns false.
func (s *Server) authorize(w http.ResponseWriter, r *http.Request) (pxe.Machine, Ticket, bool) {
	m, known := s.Rack.Named(r.PathValue("name"))
	if !known {
		http.NotFound(w, r)
		return m, Ticket{}, false
	}
	ticket, err := s.currentTicket(m)
	if err != nil {
		s.serverError(w, m.Name, err)
	} else if !ticket.hasToken(r.PathValue("token")) {
		s.Log.Warn("refused a request whose token is not from the node's latest arming", "node", m.Name, "from", clientIP(r))
		http.Error(w, "not armed", http.StatusForbidden)
	}
	return m, ticket, err == nil && ticket.hasToken(r.PathValue("token"))
}

func (s *Server) refuseFetch(w http.ResponseWriter, r *http.Request, m pxe.Machine, ticket Ticket) {
	if ticket.FetchedBy != "" {
		s.Log.Error("REFUSED A SECOND FETCH of a config. If the first fetch did not come from this node, its keys are stolen: run `bootsmith replace`",
			"node", m.Name, "first", ticket.FetchedBy, "second", clientIP(r))
	} else {
		s.Log.Warn("refused a config, as its node is no longer armed", "node", m.Name, "from", clientIP(r))
	}
	http.Error(w, "not armed", http.StatusForbidden)
}

func (s *Server) serveInstaller(w http.ResponseWriter, r *http.Request) {
	m, ticket, ok := s.authorize(w, r)
	switch {
	case !ok:
	case !ticket.Armed(s.Now()):
		s.refuseFetch(w, r, m, ticket)
	case !m.Installs():
		http.NotFound(w, r)
	default:
		config, err := s.installerConfig(m, ticket)
		if err != nil {
			s.serverError(w, m.Name, err)
			return
		}
		s.recordStep(m, "starting its installer", clientIP(r))
		send(w, config)
	}
}

func (s *Server) serveConfig(w http.ResponseWriter, r *http.Request) {
	m, admitted, ok := s.authorize(w, r)
	if !ok {
		return
	}
	if r.Method != http.MethodGet {
		http.Error(w, "only GET", http.StatusMethodNotAllowed)
		return
	}
	config, err := s.Rack.config(m)
	if err == nil && fmt.Sprintf("%x", sha256.Sum256(config)) != m.ConfigSHA256 {
		err = fmt.Errorf("%s has changed since it was rendered; a render may be under way", m.Config)
	}
	if err != nil {
		s.serverError(w, m.Name, err)
		return
	}

	// Record the fetch before sending anything, so that neither a race nor a crash allows a second fetch.
	var before Ticket
	armed, current := false, r.PathValue("digest") == m.ConfigSHA256[:16]
	err = s.Ledger.update(m.Name, func(t *Ticket) {
		if before, armed = *t, t.hasToken(r.PathValue("token")) && t.Armed(s.Now()) && admitted.Armed(s.Now()); armed && current {
			t.FetchedBy = clientIP(r)
		}
	})
	switch {
	case err != nil:
		s.serverError(w, m.Name, err)
	case !armed:
		s.refuseFetch(w, r, m, before)
	case !current:
		s.Log.Warn("the config was rendered again during this boot; the node is still armed, so restart it", "node", m.Name, "from", clientIP(r))
		http.NotFound(w, r)
	default:
		s.sendConfig(w, r, m, config)
	}
}

// sendConfig writes the config to the client. If the connection breaks, it re-arms the node.
func (s *Server) sendConfig(w http.ResponseWriter, r *http.Request, m pxe.Machine, config []byte) {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(time.Minute)) // otherwise the server's own holds
	w.Header().Set("Content-Length", strconv.Itoa(len(config)))
	w.Header().Set("Cache-Control", "no-store")
	_, err := w.Write(config)
	if err == nil {
		err = control.Flush()
	}
	if err == nil {
		s.lastStep.Delete(m.Name) // every fetch is logged
		s.recordStep(m, "fetched its config", clientIP(r))
		return
	}
	s.Log.Error("A CONFIG FETCH WAS INTERRUPTED, perhaps after part of the config was sent. The node stays armed", "node", m.Name, "from", clientIP(r), "error", err)
	err = s.Ledger.update(m.Name, func(t *Ticket) {
		if t.hasToken(r.PathValue("token")) {
			t.FetchedBy = ""
		}
	})
	if err != nil {
		s.Log.Error("cannot keep the node armed", "node", m.Name, "error", err)
	}
}

func (s *Server) serveReport(w http.ResponseWriter, r *http.Request) {
	m, _, ok := s.authorize(w, r)
	if !ok {
		return
	}
	step := r.PathValue("step")
	description, known := map[string]string{"installing": "installing", "installed": "installed", "spared": "its disk holds this cluster, so it was left alone"}[step]
	if !known {
		http.NotFound(w, r)
		return
	}
	err := s.Ledger.update(m.Name, func(t *Ticket) {
		// Disarm the machine. If its disk was left alone and it stayed armed, it would boot the installer in a loop.
		if step != "installing" {
			t.Installed, t.Until = true, time.Time{}
		}
	})
	if err != nil {
		s.serverError(w, m.Name, err)
		return
	}
	s.recordStep(m, description, clientIP(r))
}
