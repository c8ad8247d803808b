package manifests

import (
	"fmt"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/kube"
)

// The ConfigMap that lists the node names that no pool may use, and its key. The value has a name on each line.
const (
	ReservedNamesConfigMap = "reserved-names"
	ReservedNamesKey       = "names"
)

// ReservedNames returns the ConfigMap that ReservedNamesPolicy reads.
func ReservedNames(names []string) *core.ConfigMap {
	data := map[string]string{ReservedNamesKey: strings.Join(names, "\n")}
	return configMap(kube.RevocationNamespace, ReservedNamesConfigMap, data)
}

// ReservedNamesPolicy returns the objects that make the API server deny a pool a certificate for a reserved name.
func ReservedNamesPolicy() []Placed {
	policy := admission.ValidatingAdmissionPolicySpec{
		FailurePolicy:   new(admission.Fail),
		MatchConditions: []admission.MatchCondition{{Name: "pool", Expression: "request.userInfo.username.startsWith('" + kube.PoolUserPrefix + "')"}},
		Variables:       requestedName(),
		Validations: []admission.Validation{
			{Expression: "variables.name != ''", Message: "a pool may send only the certificate request that a kubelet makes"},
			{
				Expression:        `variables.name == '' || !(variables.name in params.data.` + ReservedNamesKey + `.split('\n'))`,
				MessageExpression: "'the name ' + variables.name + ' is reserved for a node in cluster.yaml, so a machine of a pool may not use it'",
			},
		},
	}
	return denyRequests("bootsmith-reserved-names", policy, admission.ParamRef{Name: ReservedNamesConfigMap})
}

// requestedName returns CEL variables that end in name: the node name in a CertificateSigningRequest.
//
// CEL can parse neither base64 nor X.509, and the signer's parser accepts many encodings of one subject. So the
// variables recognise only the encoding that a kubelet makes, and name is empty for every other.
func requestedName() []admission.Variable {
	var everyByte strings.Builder
	for b := range 256 {
		fmt.Fprintf(&everyByte, `\x%02x`, b)
	}
	return []admission.Variable{
		{Name: "base64", Expression: `'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'`},
		// Binary data is held in strings, with one character for each byte.
		{Name: "byte", Expression: "'" + everyByte.String() + "'"},
		// The limit bounds the cost. A request with a 4096-bit RSA key has 2,300 characters.
		{Name: "pem", Expression: `size(object.spec.request) > 4096 ? '' : ` + decodeBase64("string(object.spec.request)")},
		// The whole text is matched, because a PEM parser skips a broken block and reads the next one.
		{Name: "body", Expression: `variables.pem.matches(r'^-----BEGIN CERTIFICATE REQUEST-----\n[A-Za-z0-9+/\n]+[=\n]*\n-----END CERTIFICATE REQUEST-----\n\x00*$')` +
			` ? variables.pem.split('-----')[2].replace('\n', '') : ''`},
		// 192 characters are 144 bytes, which hold the header and a subject of up to 127 bytes.
		{Name: "der", Expression: `size(variables.body) < 192 ? '' : ` + decodeBase64("variables.body.substring(0, 192)")},
		// SEQUENCE { SEQUENCE { version 0, SEQUENCE, which is the subject's tag.
		{Name: "header", Expression: `variables.der.find(r'(?s)^(\x30([\x00-\x7f]|\x81.|\x82..)){2}\x02\x01\x00\x30')`},
		// The subject's length, the subject, and some bytes after it.
		{Name: "subject", Expression: `variables.header == '' ? '' : variables.der.substring(size(variables.header))`},
		// The subject has 46 bytes before the name. A one-byte length leaves room for 81 characters; name.sh allows 63.
		{Name: "nameLength", Expression: `variables.subject == '' ? 0 : variables.byte.indexOf(variables.subject.charAt(0)) - 46`},
		// SET { SEQUENCE { O, "system:nodes" } }, SET { SEQUENCE { CN, "system:node:NAME" } }. Every length
		// must end where the subject does, which leaves no room for a second CN.
		{Name: "canonical", Expression: `variables.nameLength >= 1 && variables.nameLength <= 81 && variables.subject.substring(1).startsWith(` +
			`'\x31\x15\x30\x13\x06\x03\x55\x04\x0a\x13\x0c' + 'system:nodes'` +
			` + '\x31' + variables.byte.charAt(variables.nameLength + 21) + '\x30' + variables.byte.charAt(variables.nameLength + 19)` +
			` + '\x06\x03\x55\x04\x03\x13' + variables.byte.charAt(variables.nameLength + 12) + 'system:node:')`},
		{Name: "name", Expression: `variables.canonical ? variables.subject.substring(47, 47 + variables.nameLength).find('^[a-z0-9.-]+$') : ''`},
	}
}

// decodeBase64 returns CEL that decodes a string expression, four characters at a time. Padding becomes zero bytes.
func decodeBase64(text string) string {
	return text + `.replace('=', 'A').findAll('....')` +
		`.map(group, group.split('').map(c, variables.base64.indexOf(c)))` +
		`.map(d, ((d[0] * 64 + d[1]) * 64 + d[2]) * 64 + d[3])` +
		`.map(n, variables.byte.charAt(n / 65536) + variables.byte.charAt(n / 256 % 256) + variables.byte.charAt(n % 256)).join()`
}
