package support

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/dev/testkit"
)

func TestValuesInsideSecretsAreMaskedWhereverALogHasThem(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	manifest := `apiVersion: v1
kind: Secret
metadata: {name: database, namespace: kube-system, annotations: {note: tulip-in-a-note}}
stringData:
  plain: tulip one
  quoted: 'tulip "two" <&>'
  half: tulip.4aB6cD8eF0gH2iJ4kL6mN8oP0q.rose
  url: postgres://app:tulip%2Fthree@db/app?sslkey=tulip-four
  env: |
    USER=someone
    PHRASE="tulip five"
  pin: 4711
  flag: "true"
data:
  encoded: ` + encode("tulip six\n") + `
  .dockerconfigjson: ` + encode(`{"auths":{"a.example":{"auth":"`+encode("robot:tulip seven")+`"}}}`) + `
---
{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: second}, stringData: {a: tulip eight}}]}
`
	m := newMask(testkit.Load(t, testkit.Pair+fmt.Sprintf("manifests: [{secret: %q}]\nfiles: [{path: /etc/a, secret: 'A=tulip nine'}]\n", manifest)))
	for _, value := range []string{
		"tulip one", encode("tulip one"), "tulip+one", "tulip%20one", `tulip "two" <&>`, `tulip \"two\" <&>`,
		"tulip.4aB6cD8eF0gH2iJ4kL6mN8oP0q.rose", "tulip/three", "tulip-four", "tulip five", "tulip six", encode("tulip six\n"),
		"tulip seven", "tulip eight", "tulip nine", "tulip-in-a-note", "4711",
	} {
		assert.Equal(t, "cannot use [(masked)] here", m.all("cannot use ["+value+"] here"), value)
	}
	const harmless = "kube-system/database and second have waited 147110 ms"
	assert.Equal(t, harmless, m.all(harmless))
	assert.JSONEq(t, `{"ready": true, "port": 4711, "reason": "saw (masked)"}`,
		m.inJSON(`{"ready": true, "port": 4711, "reason": "saw tulip \"two\" \u003c\u0026\u003e"}`))
}
