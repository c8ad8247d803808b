package fakecluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/topology"
)

// An etcdError is a gRPC status, as etcd's JSON gateway sends it.
type etcdError struct {
	httpStatus int
	Code       int    `json:"code"`
	Message    string `json:"message"`
}

const (
	grpcUnknown            = 2
	grpcInvalidArgument    = 3
	grpcNotFound           = 5
	grpcFailedPrecondition = 9
	grpcUnavailable        = 14
)

var (
	errMemberNotFound   = &etcdError{http.StatusNotFound, grpcNotFound, "etcdserver: member not found"}
	errNotEnoughStarted = &etcdError{http.StatusInternalServerError, grpcUnknown, "etcdserver: re-configuration failed due to not enough started members"}
	errUnhealthy        = &etcdError{http.StatusServiceUnavailable, grpcUnavailable, "etcdserver: unhealthy cluster"}
	errTimedOut         = &etcdError{http.StatusServiceUnavailable, grpcUnavailable, "etcdserver: request timed out"}
	errNotLeader        = &etcdError{http.StatusBadRequest, grpcFailedPrecondition, "etcdserver: not leader"}
	errBadTransferee    = &etcdError{http.StatusBadRequest, grpcFailedPrecondition, "etcdserver: bad leader transferee"}

	// etcd sets no timeout of its own on a member change or a leader transfer.
	errNeverAnswered = &etcdError{}
)

// An etcdRequest has the fields of every call that the fake serves.
type etcdRequest struct {
	ID           memberID
	TargetID     memberID
	Linearizable bool
	Key          []byte
	Action       string
	from         string
}

// A memberID may be sent as a string or as a number.
type memberID uint64

func (id *memberID) UnmarshalJSON(text []byte) error {
	parsed, err := strconv.ParseUint(strings.Trim(string(text), `"`), 10, 64)
	*id = memberID(parsed)
	return err
}

// The gateway writes 64-bit numbers as strings, and leaves out zero values.
type (
	responseHeader struct {
		ClusterID uint64 `json:"cluster_id,string"`
		MemberID  uint64 `json:"member_id,string"`
		Revision  int64  `json:"revision,string,omitempty"`
		RaftTerm  uint64 `json:"raft_term,string"`
	}
	statusResponse struct {
		Header    responseHeader `json:"header"`
		Version   string         `json:"version"`
		Leader    uint64         `json:"leader,string,omitempty"`
		RaftIndex int64          `json:"raftIndex,string"`
		RaftTerm  uint64         `json:"raftTerm,string"`
		DBSize    int64          `json:"dbSize,string"`
		InUse     int64          `json:"dbSizeInUse,string"`
		Errors    []string       `json:"errors,omitempty"`
	}
	membersResponse struct {
		Header  responseHeader `json:"header"`
		Members []listedMember `json:"members"`
	}
	listedMember struct {
		ID         uint64   `json:"ID,string"`
		Name       string   `json:"name,omitempty"`
		PeerURLs   []string `json:"peerURLs"`
		ClientURLs []string `json:"clientURLs,omitempty"`
		IsLearner  bool     `json:"isLearner,omitempty"`
	}
)

func (m *Machine) etcdGateway() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v3/maintenance/status", m.serveEtcd(m.etcdStatus))
	mux.Handle("POST /v3/maintenance/transfer-leadership", m.serveEtcd(m.transferLeadership))
	mux.Handle("POST /v3/cluster/member/list", m.serveEtcd(m.listMembers))
	mux.Handle("POST /v3/cluster/member/remove", m.serveEtcd(m.removeMember))
	mux.Handle("POST /v3/kv/range", m.serveEtcd(m.rangeKeys))
	mux.Handle("POST /v3/kv/compaction", m.serveEtcd(m.compact))
	mux.Handle("POST /v3/maintenance/defragment", m.serveEtcd(m.defragment))
	mux.Handle("POST /v3/maintenance/alarm", m.serveEtcd(m.alarm))
	mux.HandleFunc("POST /v3/maintenance/snapshot", m.serveSnapshot)
	return m.intercept(etcdPort, mux)
}

func (m *Machine) serveEtcd(handle func(etcdRequest) (any, *etcdError)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := etcdRequest{from: r.RemoteAddr}
		var response any
		var failure *etcdError
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil && !errors.Is(err, io.EOF) {
			failure = &etcdError{http.StatusBadRequest, grpcInvalidArgument, err.Error()}
		} else {
			m.cluster.locked(func() { response, failure = handle(request) })
		}
		switch failure {
		case nil:
			writeJSON(w, http.StatusOK, response)
		case errNeverAnswered:
			hang(r)
		default:
			writeJSON(w, failure.httpStatus, failure)
		}
	}
}

func (m *Machine) responseHeader() responseHeader {
	return responseHeader{ClusterID: m.etcd.id, MemberID: m.member.id, RaftTerm: m.etcd.term}
}

func (m *Machine) etcdStatus(etcdRequest) (any, *etcdError) {
	leader := m.etcd.ensureLeader()
	status := statusResponse{Header: m.responseHeader(), Version: m.etcdVersion, RaftIndex: m.etcd.store.revision, RaftTerm: m.etcd.term}
	status.Header.Revision = m.etcd.store.revision
	if !m.hasQuorum() {
		status.Errors = []string{"etcdserver: no leader"}
	} else {
		status.Leader = leader.id
	}
	status.DBSize, status.InUse = max(m.member.dbSize, m.etcd.inUse()), m.etcd.inUse()
	if m.etcd.isFull {
		status.Errors = append(status.Errors, "memberID:1 alarm:NOSPACE ")
	}
	return status, nil
}

func (m *Machine) listMembers(request etcdRequest) (any, *etcdError) {
	if request.Linearizable && !m.hasQuorum() {
		return nil, errTimedOut
	}
	response := membersResponse{Header: m.responseHeader()}
	for _, member := range m.etcd.members {
		listed := listedMember{ID: member.id, PeerURLs: []string{member.peerURL}, IsLearner: member.isLearner()}
		if started := member.machine; started != nil {
			listed.Name, listed.ClientURLs = started.config.name, []string{topology.URL(started.config.address, etcdPort)}
		}
		response.Members = append(response.Members, listed)
	}
	slices.SortFunc(response.Members, func(a, b listedMember) int { return cmp.Compare(a.ID, b.ID) })
	return response, nil
}

func (m *Machine) removeMember(request etcdRequest) (any, *etcdError) {
	if !m.member.runs() {
		return nil, errNeverAnswered
	}
	effect := Effect{From: request.from, Kind: RemovesMember}
	if going := m.etcd.find(uint64(request.ID)); going != nil && !going.isLearner() {
		effect.Machine = going.machine.config.name
	}
	tell := m.cluster.prepare(effect)
	if err := m.etcd.remove(uint64(request.ID)); err != nil {
		return nil, err
	}
	tell()
	return m.listMembers(etcdRequest{})
}

func (m *Machine) transferLeadership(request etcdRequest) (any, *etcdError) {
	switch target := m.etcd.find(uint64(request.TargetID)); {
	case m.etcd.ensureLeader() != m.member:
		return nil, errNotLeader
	case target == nil || target.isLearner():
		return nil, errBadTransferee
	case !target.runs():
		return nil, errNeverAnswered
	default:
		m.etcd.elect(target)
		return struct{}{}, nil
	}
}
