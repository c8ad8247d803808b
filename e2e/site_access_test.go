package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// startIssuer runs an OIDC provider. It returns the provider's URL, and a function that signs ID tokens.
func startIssuer(t *testing.T, site *lab.Site) (url string, sign func(audience string) string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	encode := base64.RawURLEncoding.EncodeToString
	url = "https://" + site.Mirror.ServeOnPort(t, "8443", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		// One answer serves as the discovery document and as the key set.
		_, _ = fmt.Fprintf(w, `{"issuer": "https://%s", "jwks_uri": "https://%[1]s/keys", "keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, r.Host, encode(key.N.Bytes()))
	}))
	return url, func(audience string) string {
		claims := fmt.Appendf(nil, `{"iss": %q, "aud": %q, "sub": "1", "email": "dev@example.com", "groups": ["developers", "system:masters"], "exp": %d}`, url, audience, time.Now().Add(time.Hour).Unix())
		signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(claims)
		digest := sha256.Sum256([]byte(signed))
		signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
		require.NoError(t, err)
		return signed + "." + encode(signature)
	}
}

// writeAgeFile encrypts text to a new key, and saves that beside the file, where the lab looks for the operator's.
func writeAgeFile(t *testing.T, path, text string) {
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	var encrypted strings.Builder
	writer, err := age.Encrypt(&encrypted, identity.Recipient())
	require.NoError(t, err)
	_, err = writer.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(path, []byte(encrypted.String()), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "identity"), []byte(identity.String()), 0o600))
}

func TestSiteHasLoginsAnAuditLogAndCharts(t *testing.T) {
	const registryPassword, chartPassword = `pull$HOME"'\ %n`, `open, sesame: {a=b}\`
	site := lab.NewSite(t).Favoured()
	publishWidgets(t, site)
	registry := site.Mirror.PrivateRegistry(t, "robot", registryPassword)
	issuer, sign := startIssuer(t, site)
	writeAgeFile(t, filepath.Join(site.Dir, "robot.age"), registryPassword+"\n")
	t.Setenv("CHART_PASSWORD", chartPassword)
	nodes := append(controlPlanes(3), workers(1)...)
	nodes[3].OS = "debian"
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Nodes: nodes, More: fmt.Sprintf(`
oidc: {issuer: %q, clientID: kubernetes, usernameClaim: email, groupsClaim: groups}
audit: {}
registries: {%q: {username: robot, password: {file: robot.age}}}
manifests: [{content: "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: needs-the-crd}"}]
charts:
  - {name: first, url: "https://charts.example.com/stable", chart: widgets, version: 1.0.0, values: {greeting: hi}, secretValues: {password: {env: CHART_PASSWORD}}}
  - {name: private, url: "oci://%[2]s/charts/widgets", version: 1.0.0}
`, issuer, registry)})
	c.PowerOn()
	waitReady(t, c)
	c.Use("cp1")

	t.Run("three control planes install each chart once", func(t *testing.T) {
		assert.Equal(t, []string{"first/first widgets-1.0.0 1 deployed", "private/private widgets-1.0.0 1 deployed"}, releases(t, c))
		checkHookRan(t, c, "first", 1)
		assert.Equal(t, chartPassword, firstReleaseValue(t, c, "password"))
		kubectl(t, c, "get", "widget", "needs-the-crd")
		checkUpToDate(t, c)
	})
	t.Run("both containerd versions pull with a password", func(t *testing.T) {
		_, err := c.Machines["w1"].Try("ctr images pull --local " + registry + "/toolbox:1")
		require.ErrorContains(t, err, "401")
		for _, node := range []string{"cp1", "w1"} {
			kubectl(t, c, "run", "private-"+node, "--image", registry+"/toolbox:1", "--image-pull-policy=Always", "--overrides", `{"spec": {"nodeName": "`+node+`"}}`, "--command", "sleep", "9999")
			kubectl(t, c, "wait", "--for=condition=Ready", "--timeout=2m", "pod/private-"+node)
		}
	})
	t.Run("the audit log names people", func(t *testing.T) {
		kubectl(t, c, "create", "clusterrolebinding", "developers", "--clusterrole=view", "--group=oidc:developers", "--group=readers")
		as := func(credential string, args ...string) (string, error) {
			return lab.Try(append([]string{lab.Program("kubectl"), "--kubeconfig", os.DevNull, "--server", "https://" + c.Address(11) + ":6443", "--insecure-skip-tls-verify", credential}, args...)...)
		}
		named := filepath.Join(t.TempDir(), "kubeconfig")
		require.NoError(t, os.WriteFile(named, []byte(c.Bootsmith("kubeconfig", "--user", "reader", "--group", "readers")), 0o600))
		for user, credential := range map[string]string{"oidc:dev@example.com": "--token=" + sign("kubernetes"), "reader": "--kubeconfig=" + named} {
			lab.Eventually(t, time.Minute, user+" to log in", func() error { _, err := as(credential, "get", "pods"); return err })
			_, err := as(credential, "get", "secrets")
			assert.ErrorContains(t, err, `User "`+user+`" cannot list resource "secrets"`)
			assert.Regexp(t, `secrets.*"username":"`+user+`".*"code":403`, c.Bootsmith("logs", "cp1", "audit", "--lines", "2000"))
		}
		_, err := as("--token="+sign("another-client"), "get", "pods")
		assert.ErrorContains(t, err, "must be logged in")
		for _, name := range []string{"cp1", "cp2", "cp3"} {
			assert.NotContains(t, on(t, c.Machines[name], "cat /var/log/kubernetes/audit/*"), "sesame")
		}
	})
	t.Run("apply upgrades a chart, and shows no secret when that fails", func(t *testing.T) {
		edit(c, "greeting: hi", "greeting: leak")
		c.WriteSpec()
		said, err := c.TryBootsmith("apply", "--yes")
		require.ErrorContains(t, err, "cannot upgrade the Helm release first/first: its dry run fails")
		assert.ErrorContains(t, err, "bad password")
		assert.NotContains(t, said+err.Error(), "sesame")

		edit(c, "version: 1.0.0, values: {greeting: leak}", "version: 1.1.0, values: {greeting: again, volume: true}")
		c.More += "  - {name: taken, url: \"https://charts.example.com/stable/widgets-1.0.0.tgz\"}\n"
		c.WriteSpec()
		c.Bootsmith("lock")
		assert.NotContains(t, applyNow(t, c), "sesame")
		assert.Equal(t, []string{"first/first widgets-1.1.0 2 deployed", "private/private widgets-1.0.0 1 deployed", "taken/taken widgets-1.0.0 1 deployed"}, releases(t, c))
		assert.Equal(t, "again", firstReleaseValue(t, c, "greeting"))
		checkHookRan(t, c, "first", 2)
		checkUpToDate(t, c)
	})
	t.Run("apply removes only a release that is its own, and only with --prune", func(t *testing.T) {
		helm(t, c, "upgrade", "taken", "testdata/chart", "--namespace", "taken", "--no-hooks", "--set", "greeting=mine")
		c.More, _, _ = strings.Cut(c.More, "charts:\n")
		c.WriteSpec()
		said, err := c.TryBootsmith("apply", "--yes")
		assert.ErrorContains(t, err, "add --prune")
		assert.Contains(t, said, "The Helm release taken/taken is no longer in cluster.yaml. It stays, because something else has upgraded it")
		assert.Contains(t, said, "deletes the Namespace first-data, with everything in it")
		c.Bootsmith("apply", "--yes", "--prune")
		assert.Equal(t, []string{"taken/taken widgets-1.0.0 2 deployed"}, releases(t, c))
		assert.Empty(t, on(t, c.Machines["cp2"], "find /etc/bootsmith/charts -type f 2>/dev/null || true"))
		checkUpToDate(t, c)
	})
}
