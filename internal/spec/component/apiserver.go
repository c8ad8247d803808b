package component

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/kube"
)

func (c Checker) CheckAPIServer(pod StaticPod) {
	cmd := c.checkFlags(APIServer, pod.Flags)
	gates := cmd.checkGateFlags()
	for _, name := range []string{"peer-ca-file", "peer-advertise-ip"} {
		if flag, given := cmd.last(name); given {
			gates.require("UnknownVersionInteroperabilityProxy", name, flag.nameAt())
		}
	}
	cmd.checkAuthentication(pod)
	cmd.checkAuthorization()
	cmd.checkAdmission()
	cmd.checkRuntimeConfig()
	cmd.checkAudit(pod)
	cmd.checkNamedFiles(pod)
	cmd.checkVolumes(pod)
	if flag, given := cmd.last("bind-address"); given && net.ParseIP(flag.Value).IsLoopback() {
		cmd.reportValue(Fatal, flag, "on a loopback address, no node and no probe can reach the API server",
			"Remove this flag.")
	}
	cmd.mustStayOn(Mistaken, "allow-privileged", "the pods of kube-proxy and of the CNI cannot be created")
	cmd.mustExceed("coordinated-leadership-lease-duration", 15, 1, "coordinated-leadership-renew-deadline", 10)
	cmd.mustExceed("coordinated-leadership-renew-deadline", 10, 1, "coordinated-leadership-retry-period", 2)
}

const anonymousProbesFix = "To limit anonymous requests, give --authentication-config a file whose anonymous.conditions allow only /livez, /readyz and /healthz."

func (cmd command) checkAuthentication(pod StaticPod) {
	if flag, given := cmd.last("anonymous-auth"); given && flag.isFalse() {
		cmd.reportValue(pod.fatalUnlessPatched(), flag,
			"kubeadm's probes of the API server are anonymous, so with --anonymous-auth=false the kubelet keeps killing it", "Remove this flag. "+anonymousProbesFix)
	}
	if oidc := cmd.namesWithPrefix("oidc-"); cmd.has("authentication-config") {
		cmd.excludes("authentication-config", oidc...)
	} else {
		cmd.needs(Fatal, oidc, "oidc-issuer-url", "oidc-client-id")
	}
	for _, name := range []string{"oidc-issuer-url", "service-account-jwks-uri"} {
		if flag, given := cmd.last(name); given && !isHTTPS(flag.Value, name == "oidc-issuer-url") {
			cmd.reportValue(Fatal, flag, "--"+name+" must be an https URL",
				"Write it as in https://login.example.com. An issuer has no user, query or fragment.")
		}
	}
	if flag, given := cmd.last("service-account-max-token-expiration"); given {
		if seconds, _ := flag.number(); seconds != 0 && seconds < time.Hour.Seconds() {
			cmd.reportValue(Fatal, flag, "--"+flag.Name+" cannot be under an hour", "Make it 1h or more.")
		}
	}
	// This flag may be repeated, to accept tokens of more keys.
	if flag, given := cmd.last("service-account-key-file"); given && !cmd.has("service-account-signing-key-file") &&
		!slices.ContainsFunc(cmd.items(flag.Name), func(file string) bool { return strings.HasPrefix(file, kube.PKIDir+"sa.") }) {
		cmd.reportValue(Mistaken, flag, "this replaces the key that verifies the cluster's own service account tokens",
			"Give the flag a second time, with "+kube.PKIDir+"sa.pub.")
	}
	if signer, given := cmd.last("service-account-signing-endpoint"); given && len(cmd.flags["service-account-signing-key-file"]) == 0 {
		cmd.reportName(pod.fatalUnlessPatched(), signer,
			"--"+signer.Name+" excludes the service account key that kubeadm gives the API server", "Remove this flag.")
	}
}

func isHTTPS(text string, plain bool) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Scheme == "https" && (!plain || parsed.User == nil && parsed.RawQuery == "" && parsed.Fragment == "")
}

func (cmd command) checkAuthorization() {
	cmd.excludes("authorization-config", append(cmd.namesWithPrefix("authorization-webhook-"), "authorization-mode")...)
	if cmd.has("authorization-config") || cmd.invalid["authorization-mode"] {
		return
	}
	modes := cmd.items("authorization-mode")
	for mode, file := range map[string]string{"Webhook": "authorization-webhook-config-file", "ABAC": "authorization-policy-file"} {
		if slices.Contains(modes, mode) {
			cmd.needs(Fatal, []string{"authorization-mode"}, file)
		} else if flag, given := cmd.last(file); given {
			cmd.reportName(Fatal, flag, fmt.Sprintf("--%s needs the authorization mode %s", file, mode),
				"Set --authorization-mode to Node,RBAC,"+mode+".")
		}
	}
	flag, given := cmd.last("authorization-mode")
	switch {
	case !given:
	case len(slices.Compact(slices.Sorted(slices.Values(modes)))) < len(modes):
		cmd.reportValue(Fatal, flag, "--authorization-mode has a mode twice", "List each mode once, in one flag.")
	case !slices.ContainsFunc(modes, func(mode string) bool {
		return !strings.Contains(" "+flagChoices[APIServer+" "+flag.Name]+" ", " "+mode+" ")
	}):
		if severity, problem := missingAuthorizer(modes); problem != "" {
			cmd.reportValue(severity, flag, "--authorization-mode "+problem, "Start the list with Node,RBAC.")
		}
	}
}

// missingAuthorizer says what a list of authorizers lacks, or returns "".
func missingAuthorizer(modes []string) (Severity, string) {
	severity := Fatal
	switch {
	case slices.Contains(modes, "AlwaysAllow"):
		return Doubtful, "has AlwaysAllow, which lets anyone who reaches the API server do anything"
	case slices.Contains(modes, "Webhook"), slices.Contains(modes, "ABAC"):
		severity = Mistaken // those may allow what is needed
	}
	switch {
	case !slices.Contains(modes, "Node"):
		return severity, "lacks the Node authorizer, without which no kubelet may register"
	case !slices.Contains(modes, "RBAC"):
		return severity, "lacks RBAC, without which no node may join and no controller may work"
	}
	return severity, ""
}

// reliedOnPlugins says what happens without each admission plugin that the cluster relies on.
var reliedOnPlugins = map[string]string{
	"NodeRestriction": "any kubelet could change every Node and pod",
	"ServiceAccount":  "kube-proxy, CoreDNS and the CNI get no credentials",
}

func (cmd command) checkAdmission() {
	const enable, disable = "enable-admission-plugins", "disable-admission-plugins"
	if flag, given := cmd.last("admission-control"); given {
		cmd.reportName(Fatal, flag, "--admission-control excludes --"+enable+", which kubeadm sets", "Use --"+enable+".")
	}
	enabled := cmd.items(enable)
	if len(cmd.flags[enable]) == 0 {
		enabled = []string{"NodeRestriction"} // kubeadm's default
	}
	for _, flag := range slices.Concat(cmd.flags[enable], cmd.flags[disable]) {
		for _, plugin := range flag.items() {
			switch {
			case !cmd.requireListed(Fatal, "admission plugin", plugin, flag.valueAt(), func(t *Table) []string { return t.AdmissionPlugins }):
			case flag.Name == disable && slices.Contains(enabled, plugin):
				cmd.report(Fatal, plugin, flag.valueAt(), "the admission plugin "+plugin+" is both enabled and disabled", "Take it out of --"+disable+".")
			case flag.Name == disable && reliedOnPlugins[plugin] != "":
				cmd.report(Mistaken, plugin, flag.valueAt(), fmt.Sprintf("without the admission plugin %s, %s", plugin, reliedOnPlugins[plugin]), "Take it out of --"+disable+".")
			case flag.Name == enable && plugin == "AlwaysDeny":
				cmd.report(Fatal, plugin, flag.valueAt(), "with the admission plugin AlwaysDeny, nothing can be created", "Take it out of the list.")
			case flag.Name == enable && (plugin == "EventRateLimit" || plugin == "ImagePolicyWebhook") && !cmd.has("admission-control-config-file"):
				cmd.report(Fatal, plugin, flag.valueAt(), "the admission plugin "+plugin+" does not start without its configuration", "Add --admission-control-config-file.")
			}
		}
	}
}

func (cmd command) checkAudit(pod StaticPod) {
	cmd.needs(Doubtful, []string{"audit-log-path", "audit-webhook-config-file"}, "audit-policy-file")
	if !cmd.has("audit-webhook-config-file") {
		cmd.needs(Doubtful, []string{"audit-policy-file"}, "audit-log-path")
	}
	flag, given := cmd.last("audit-log-path")
	if !given || flag.Value == "-" || strings.HasPrefix(flag.Value, "/dev/") {
		return
	}
	switch volume, mounted := cmd.volumeFor(pod, flag.Value); {
	case !mounted && !pod.Patched:
		cmd.reportValue(Doubtful, flag,
			"the audit log is outside every mount of the API server's pod, so it is lost whenever the container restarts",
			mountFix(flag.Value, false))
	case volume.ReadOnly:
		cmd.reportValue(pod.fatalUnlessPatched(), flag,
			"the audit log is on a read-only mount, so the API server cannot open it",
			"Put it in a folder that extraVolumes mounts without readOnly.")
	}
}
