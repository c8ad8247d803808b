package fakecluster

import (
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
)

// A protobufMessage is an object of a built-in kind, or a list of them.
type protobufMessage interface {
	Marshal() ([]byte, error)
}

const protobufMagic = "k8s\x00"

// writeAnswer uses protobuf if the client prefers it, as a real API server does. JSON takes far longer to decode.
func (r *resource) writeAnswer(w http.ResponseWriter, request *http.Request, code int, body any) {
	kind := r.kind
	switch body.(type) {
	case object:
	case *objectList:
		kind += "List"
	default:
		kind = "" // a Status
	}
	prefersProtobuf := strings.HasPrefix(request.Header.Get("Accept"), runtime.ContentTypeProtobuf)
	if kind == "" || r.isUnstructured() || !prefersProtobuf {
		writeJSON(w, code, body)
		return
	}
	envelope := &runtime.Unknown{
		TypeMeta: runtime.TypeMeta{APIVersion: r.version.String(), Kind: kind},
		Raw:      toProtobuf(body.(protobufMessage)),
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	w.WriteHeader(code)
	_, _ = w.Write(append([]byte(protobufMagic), toProtobuf(envelope)...)) // fails only if the client has left
}

// Marshal encodes the list as protobuf, in which the lists of all built-in kinds have the same two fields.
func (l *objectList) Marshal() (data []byte, err error) {
	const metadata, items = 1, 2
	add := func(field protowire.Number, message protobufMessage) {
		data = protowire.AppendTag(data, field, protowire.BytesType)
		data = protowire.AppendBytes(data, toProtobuf(message))
	}
	add(metadata, &l.Metadata)
	for _, item := range l.Items {
		add(items, item.(protobufMessage))
	}
	return data, nil
}

func toProtobuf(message protobufMessage) []byte {
	data, _ := message.Marshal() // an API object always encodes
	return data
}
