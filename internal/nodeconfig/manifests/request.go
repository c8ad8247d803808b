package manifests

import (
	"fmt"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
)

// This file has the CEL variables that read a CertificateSigningRequest. CEL can parse neither base64 nor X.509, and the
// signer's parser accepts many encodings of one request. So the variables recognise only the encoding that a kubelet
// makes, and are empty for every other. Binary data is held in strings, with one character for each byte.

func decodingTables() []admission.Variable {
	var everyByte strings.Builder
	for b := range 256 {
		fmt.Fprintf(&everyByte, `\x%02x`, b)
	}
	return []admission.Variable{
		{Name: "base64", Expression: `'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'`},
		{Name: "byte", Expression: "'" + everyByte.String() + "'"},
	}
}

// decodeBase64 returns CEL that decodes a string expression, four characters at a time. Padding becomes zero bytes.
func decodeBase64(text string) string {
	return text + `.replace('=', 'A').findAll('....')` +
		`.map(group, group.split('').map(c, variables.base64.indexOf(c)))` +
		`.map(d, ((d[0] * 64 + d[1]) * 64 + d[2]) * 64 + d[3])` +
		`.map(n, variables.byte.charAt(n / 65536) + variables.byte.charAt(n / 256 % 256) + variables.byte.charAt(n % 256)).join()`
}

// wholeRequest ends in body: the base64 text of the request's one PEM block.
func wholeRequest() []admission.Variable {
	return []admission.Variable{
		// The limit bounds the cost. A request with a 4096-bit RSA key has 2,300 characters.
		{Name: "pem", Expression: `size(object.spec.request) > 4096 ? '' : ` + decodeBase64("string(object.spec.request)")},
		// The whole text is matched, because a PEM parser skips a broken block and reads the next one.
		{Name: "body", Expression: `variables.pem.matches(r'^-----BEGIN CERTIFICATE REQUEST-----\n([A-Za-z0-9+/]{64}\n)+([A-Za-z0-9+/]*=*\n)?-----END CERTIFICATE REQUEST-----\n\x00*$')` +
			` ? variables.pem.split('-----')[2].replace('\n', '') : ''`},
	}
}

// requestedName follows body, and ends in name: the node name in the request's subject.
func requestedName() []admission.Variable {
	return []admission.Variable{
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

// requestedHosts follows body, and ends in hosts: the request's subject alternative names, as text in lower case.
func requestedHosts() []admission.Variable {
	const length = `([\x00-\x7f]|\x81.|\x82..)`
	const (
		dnsName = `\x82[\x01-\x7f][\w.-]*[a-zA-Z0-9]`
		address = `\x87\x04.{4}|\x87\x10.{16}`
	)
	const (
		ipv4 = `e.substring(2).split('').map(c, string(variables.byte.indexOf(c))).join('.')`
		ipv6 = `string(ip(e.substring(2).findAll('(?s)..').map(pair, pair.split('').map(c, variables.byte.indexOf(c))` +
			`.map(n, '0123456789abcdef'.charAt(n / 16) + '0123456789abcdef'.charAt(n % 16)).join()).join(':')))`
	)
	return []admission.Variable{
		// DER has one way to write the extension's OID. If the request has that once, no other names can be hidden in it.
		{Name: "parts", Expression: decodeBase64("variables.body") + `.split('\x06\x03\x55\x1d\x11')`},
		// OCTET STRING { SEQUENCE, which is the list's tag.
		{Name: "tags", Expression: `size(variables.parts) != 2 ? '' : variables.parts[1].find(r'(?s)^\x04` + length + `\x30')`},
		{Name: "list", Expression: `variables.tags == '' ? '' : variables.parts[1].substring(size(variables.tags))`},
		{Name: "length", Expression: `variables.list.find(r'(?s)^` + length + `').split('').map(c, variables.byte.indexOf(c))`},
		{Name: "content", Expression: `size(variables.length) == 0 ? '' : variables.list.substring(size(variables.length), size(variables.length)` +
			` + variables.length[size(variables.length) - 1] + (size(variables.length) == 3 ? variables.length[1] * 256 : 0))`},
		{Name: "entries", Expression: `variables.content.findAll(r'(?s)` + dnsName + `|` + address + `')`},
		{Name: "understood", Expression: `variables.entries.join() == variables.content` +
			` && variables.entries.all(e, variables.byte.indexOf(e.charAt(1)) == size(e) - 2)`},
		{Name: "hosts", Expression: `variables.entries.filter(e, variables.understood)` +
			`.map(e, e.startsWith('\x82') ? e.substring(2).lowerAscii() : size(e) == 6 ? ` + ipv4 + ` : ` + ipv6 + `)`},
	}
}
