package component

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"example.com/bootsmith/internal/base/strictyaml"
)

type Flag struct {
	Name, Value string
	// At is the flag's entry in cluster.yaml.
	At strictyaml.Path
}

func (f Flag) nameAt() strictyaml.Path  { return f.At.At("name") }
func (f Flag) valueAt() strictyaml.Path { return f.At.At("value") }

func (f Flag) items() []string {
	return strings.FieldsFunc(f.Value, func(r rune) bool { return r == ',' })
}

func (f Flag) isFalse() bool {
	on, err := strconv.ParseBool(f.Value)
	return err == nil && !on
}

// A command is a component with those of its flags whose names and values are valid.
type command struct {
	subject
	flags map[string][]Flag
	// invalid has the names of the other flags, so that no rule asks for one of those as well.
	invalid map[string]bool
}

func (cmd command) reportName(severity Severity, flag Flag, message, fix string) {
	cmd.report(severity, flag.Name, flag.nameAt(), message, fix)
}

func (cmd command) reportValue(severity Severity, flag Flag, message, fix string) {
	cmd.report(severity, flag.Name, flag.valueAt(), message, fix)
}

func (c Checker) checkFlags(component string, flags []Flag) command {
	cmd := command{subject{c, component}, map[string][]Flag{}, map[string]bool{}}
	for _, flag := range flags {
		kind, known := c.table().Flags[component][flag.Name]
		switch check, typed := flagTypes[kind]; {
		case !known:
			cmd.requireListed(Fatal, "flag", flag.Name, flag.nameAt(), func(t *Table) []string { return slices.Sorted(maps.Keys(t.Flags[component])) })
		case strings.Contains(flag.Value, "$(") && component != Etcd && component != Kubelet:
			// The kubelet fills this in from the pod's extraEnvs.
		case typed && check.parse(flag.Value) != nil:
			cmd.reportFromTable(Fatal, flag.Name, flag.valueAt(), fmt.Sprintf("--%s of %s must be %s", flag.Name, component, check.description), "Write it as in "+check.example+".")
		default:
			cmd.checkValue(flag)
			cmd.flags[flag.Name] = append(cmd.flags[flag.Name], flag)
			continue
		}
		cmd.invalid[flag.Name] = true
	}
	return cmd
}

type flagType struct {
	description, example string
	parse                func(string) error
}

func errorOf[T any](parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		_, err := parse(text)
		return err
	}
}

func signed(bits int) flagType {
	return flagType{fmt.Sprintf("a whole number of up to %d bits, with no unit", bits), "2048", errorOf(func(text string) (int64, error) { return strconv.ParseInt(text, 0, bits) })}
}

func unsigned(bits int) flagType {
	return flagType{"a whole number from 0 up, with no unit", "2048", errorOf(func(text string) (uint64, error) { return strconv.ParseUint(text, 0, bits) })}
}

var (
	decimal  = flagType{"a number", "0.5", errorOf(func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })}
	keyValue = flagType{"a list of keys with values", "a=1,b=2", func(text string) error {
		// The kubelet's eviction thresholds are written with <.
		if text != "" && !strings.ContainsAny(text, "=<") {
			return errors.ErrUnsupported
		}
		return nil
	}}
)

// flagTypes is by pflag's name for each type. A flag of any other type takes any text.
var flagTypes = map[string]flagType{
	"bool":     {"true or false", "true", errorOf(strconv.ParseBool)},
	"duration": {"a duration with a unit, of which the largest is h", "90s or 24h", errorOf(time.ParseDuration)},
	"int":      signed(64), "int64": signed(64), "int32": signed(32), "Level": signed(32),
	"uint": unsigned(64), "uint64": unsigned(64), "uint32": unsigned(32),
	"float": decimal, "float32": decimal,
	"mapStringString": keyValue, "stringToString": keyValue,
	"portRange": {"a range of ports", "30000-32767", errorOf(utilnet.ParsePortRange)},
	"ip": {"an IP address", "0.0.0.0", func(text string) error {
		return new(net.IP).UnmarshalText([]byte(strings.TrimSpace(text)))
	}},
}

const auditModes = "batch blocking blocking-strict"

// flagChoices has the words that a flag accepts, or that each item of its list may be.
var flagChoices = map[string]string{
	"audit-log-format":                     "legacy json",
	"audit-log-mode":                       auditModes,
	"audit-webhook-mode":                   auditModes,
	"audit-log-version":                    "audit.k8s.io/v1",
	"audit-webhook-version":                "audit.k8s.io/v1",
	"authentication-token-webhook-version": "v1 v1beta1",
	"authorization-webhook-version":        "v1 v1beta1",
	"cidr-allocator-type":                  "RangeAllocator CloudAllocator IPAMFromCluster IPAMFromCloud",
	"endpoint-reconciler-type":             "lease master-count none",
	"leader-elect-resource-lock":           "leases",
	"logging-format":                       "text json",
	"oidc-signing-algs":                    "RS256 RS384 RS512 ES256 ES384 ES512 PS256 PS384 PS512",
	"storage-backend":                      "etcd3",
	"storage-media-type":                   "application/json application/yaml application/vnd.kubernetes.protobuf",
	"tls-cipher-suites":                    cipherSuites(),
	"tls-min-version":                      "VersionTLS10 VersionTLS11 VersionTLS12 VersionTLS13",

	"kube-apiserver authorization-mode": "Node RBAC Webhook ABAC AlwaysAllow AlwaysDeny",
	"kubelet authorization-mode":        "Webhook AlwaysAllow",
	"kubelet cloud-provider":            "external",
	"kubelet cpu-manager-policy":        "none static",
	"kubelet hairpin-mode":              "promiscuous-bridge hairpin-veth none",
	"kubelet memory-manager-policy":     "None Static",
	"kubelet topology-manager-policy":   "none best-effort restricted single-numa-node",
	"kubelet topology-manager-scope":    "container pod",

	"kube-controller-manager cloud-provider": "external",

	"etcd auto-compaction-mode": "periodic revision",
	"etcd cipher-suites":        cipherSuites(),
	"etcd log-format":           "json console",
	"etcd log-level":            "debug info warn warning error dpanic panic fatal DEBUG INFO WARN ERROR",
	"etcd tls-min-version":      "TLS1.2 TLS1.3",
	"etcd tls-max-version":      "TLS1.2 TLS1.3",
}

func cipherSuites() string {
	// Go has renamed these two, and the components take both names.
	names := []string{"TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305"}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		names = append(names, suite.Name)
	}
	return strings.Join(names, " ")
}

// A span is a range of numbers, or of seconds.
type span struct{ low, high float64 }

var notNegative, positive = span{0, math.Inf(1)}, span{1, math.Inf(1)}

func (s span) holds(value float64) bool { return s.low <= value && value <= s.high }

func (s span) describe(unit string) string {
	number := func(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) + unit }
	if math.IsInf(s.high, 1) {
		return number(s.low) + " or more"
	}
	return "from " + number(s.low) + " to " + number(s.high)
}

var flagRanges = map[string]span{
	"apiserver-count": positive, "audit-log-maxage": notNegative, "audit-log-maxbackup": notNegative, "audit-log-maxsize": notNegative,
	"goaway-chance": {0, 0.02}, "kubernetes-service-node-port": {0, 65535}, "livez-grace-period": notNegative,
	"max-mutating-requests-inflight": notNegative, "max-requests-inflight": notNegative, "min-request-timeout": notNegative,
	"request-timeout": notNegative, "shutdown-delay-duration": notNegative, "concurrent-deployment-syncs": positive,
	"concurrent-horizontal-pod-autoscaler-syncs": positive, "concurrent-service-endpoint-syncs": {1, 50}, "max-endpoints-per-slice": {1, 1000},
	"heartbeat-interval": positive, "election-timeout": {1, 50000},
}

func (cmd command) checkValue(flag Flag) {
	if choices := cmp.Or(flagChoices[cmd.name+" "+flag.Name], flagChoices[flag.Name]); choices != "" {
		for _, item := range flag.items() {
			cmd.requireOneOf(flag.Name, "--"+flag.Name, item, choices, flag.valueAt())
		}
	}
	if allowed, limited := flagRanges[flag.Name]; limited {
		if value, unit := flag.number(); !allowed.holds(value) {
			cmd.reportValue(Fatal, flag, fmt.Sprintf("--%s of %s cannot be %s", flag.Name, cmd.name, flag.Value),
				"Make it "+allowed.describe(unit)+".")
		}
	}
}

// number returns the value of a flag that holds a number or a duration.
func (f Flag) number() (value float64, unit string) {
	if whole, err := strconv.ParseInt(f.Value, 0, 64); err == nil {
		return float64(whole), ""
	}
	if duration, err := time.ParseDuration(f.Value); err == nil {
		return duration.Seconds(), "s"
	}
	value, _ = strconv.ParseFloat(f.Value, 64) // its type has been checked
	return value, ""
}

// last returns the flag whose value counts, of those that have one of the names. An empty value unsets a flag.
func (cmd command) last(names ...string) (Flag, bool) {
	for _, name := range names {
		if given := cmd.flags[name]; len(given) > 0 && given[len(given)-1].Value != "" {
			return given[len(given)-1], true
		}
	}
	return Flag{}, false
}

func (cmd command) has(name string) bool {
	_, given := cmd.last(name)
	return given || cmd.invalid[name]
}

func (cmd command) numberOr(name string, fallback float64) float64 {
	if flag, given := cmd.last(name); given {
		fallback, _ = flag.number()
	}
	return fallback
}

// items returns the items of a list flag, to which each repetition adds.
func (cmd command) items(name string) (items []string) {
	for _, flag := range cmd.flags[name] {
		items = append(items, flag.items()...)
	}
	return items
}

func (cmd command) namesWithPrefix(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(cmd.flags)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// needs reports the first of the flags that is given, unless all the needed flags are given too.
func (cmd command) needs(severity Severity, names []string, needed ...string) {
	missing := slices.DeleteFunc(slices.Clone(needed), cmd.has)
	if flag, given := cmd.last(names...); given && len(missing) > 0 {
		list := "--" + strings.Join(missing, " and --")
		cmd.reportName(severity, flag, fmt.Sprintf("--%s of %s needs %s", flag.Name, cmd.name, list),
			"Add "+list+", or remove this flag.")
	}
}

// excludes reports the first of the other flags that is given together with the named one.
func (cmd command) excludes(name string, others ...string) {
	if flag, given := cmd.last(others...); given && cmd.has(name) {
		cmd.reportName(Fatal, flag,
			fmt.Sprintf("%s does not accept --%s together with --%s", cmd.name, flag.Name, name),
			"Remove one of the two.")
	}
}

func (cmd command) mustStayOn(severity Severity, name, consequence string) {
	if flag, given := cmd.last(name); given && flag.isFalse() {
		cmd.reportValue(severity, flag, fmt.Sprintf("with --%s=false, %s", name, consequence), "Remove this flag.")
	}
}

// mustExceed reports two flags, each with its default, of which the first is not more than factor times the second.
func (cmd command) mustExceed(long string, longDefault float64, factor float64, short string, shortDefault float64) {
	longValue, shortValue := cmd.numberOr(long, longDefault), cmd.numberOr(short, shortDefault)
	if flag, given := cmd.last(long, short); given && longValue <= factor*shortValue && !cmd.invalid[long] && !cmd.invalid[short] {
		times := map[bool]string{false: fmt.Sprintf("%g times ", factor)}[factor == 1]
		cmd.reportValue(Fatal, flag,
			fmt.Sprintf("--%s (%gs) of %s must be longer than %s--%s (%gs)", long, longValue, cmd.name, times, short, shortValue),
			"Change one of the two.")
	}
}
