package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/pki"
)

// CertsReport is the JSON of `certs --json`.
type CertsReport struct {
	OK      bool              `json:"ok"`
	Issued  []pki.Certificate `json:"issued"`
	Served  []live.Served     `json:"served"`
	Configs []ConfigExpiry    `json:"configs"`
	// Problems lists the findings that make the command exit with 1.
	Problems []string `json:"problems"`
	// Warnings lists the CAs that expire within a year.
	Warnings []string `json:"warnings,omitempty"`
	// Rotation is the rotation of keys that is under way, if there is one.
	Rotation *lifecycle.Rotation `json:"rotation,omitempty"`
	// ExpiredCA names the way back, if a CA has expired.
	ExpiredCA error `json:"-"`
}

// A ConfigExpiry says until when a rendered config can boot.
type ConfigExpiry struct {
	Node string `json:"node"`
	Path string `json:"path"`
	// LastBoot is the last whole day, in UTC, before NotAfter.
	LastBoot   string    `json:"lastBoot"`
	NotAfter   time.Time `json:"notAfter"`
	FoundUntil time.Time `json:"foundUntil,omitzero"`
}

type CertsOptions struct {
	// Days is how many days ahead an expiry counts as a problem.
	Days uint16
	// Offline skips the certificates that the cluster serves.
	Offline bool
}

// Certs reports when the certificates in the state, the certificates that the cluster serves, and the rendered configs expire.
func Certs(ctx context.Context, f *project.Folder, options CertsOptions) (r CertsReport, err error) {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return r, err
	}
	defer p.Close()
	r = CertsReport{Served: []live.Served{}, Problems: []string{}, Rotation: p.Record().History.Rotation}
	r.ExpiredCA = p.Record().CheckCAs(p.Now, lifecycle.CAs()...)
	p.AllowExpired(lifecycle.CAs()...)
	if r.Issued, err = p.State.Certificates(p.Cluster.Configured()); err != nil {
		return r, err
	}
	if r.Configs, err = configExpiries(p); err != nil {
		return r, err
	}
	if !options.Offline {
		client, err := p.Connect()
		if err != nil {
			return r, err
		}
		r.Served = append(r.Served, client.Certificates(ctx)...)
	}
	r.findProblems(p.Now, p.Now.AddDate(0, 0, int(options.Days)), p.Record().Running())
	p.Tell(project.Warning, r.Warnings...)
	return r, ctx.Err()
}

func configExpiries(p *project.Project) ([]ConfigExpiry, error) {
	list := []ConfigExpiry{}
	manifest, err := output.ReadManifest(p.OutDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range manifest.Configs() {
		machine, err := readConfig(p.Folder, entry)
		if err != nil {
			return nil, err
		}
		until := machine.Time("VALID_UNTIL")
		list = append(list, ConfigExpiry{entry.Node, entry.Path, words.Date(until.AddDate(0, 0, -1)), until, machine.Time("FOUND_UNTIL")})
	}
	return list, nil
}

func (r *CertsReport) findProblems(now, horizon time.Time, running bool) {
	check := func(subject string, end time.Time) {
		if !now.Before(end) {
			r.Problems = append(r.Problems, subject+" expired on "+words.Date(end))
		} else if end.Before(horizon) {
			r.Problems = append(r.Problems, subject+" expires on "+words.Date(end))
		}
	}
	for _, served := range r.Served {
		if !served.NotAfter.IsZero() {
			check("the certificate served at "+served.Address, served.NotAfter)
		}
		if served.Error != "" && (running || !served.NotAfter.IsZero()) {
			r.Problems = append(r.Problems, served.Address+": "+served.Error)
		}
	}
	for _, config := range r.Configs {
		check("the config of "+config.Node, config.NotAfter)
	}
	for _, issued := range r.Issued {
		check(cmp.Or(issued.Node, "the CA")+": the stored "+issued.Name, issued.NotAfter)
		if issued.Node == "" && now.Before(issued.NotAfter) && issued.NotAfter.Before(now.AddDate(1, 0, 0)) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the CA %s expires on %s. Before then, run `bootsmith certs rotate`.", issued.Name, words.Date(issued.NotAfter)))
		}
	}
	r.OK = len(r.Problems) == 0
}

// RenewCerts reissues the certificates of the named nodes, or of all nodes, and rewrites the configs that hold them.
func RenewCerts(f *project.Folder, names []string) error {
	p, err := f.Open(project.ChangeState)
	if err != nil {
		return err
	}
	defer p.Close()
	nodes, err := p.PickRendered(names...)
	if err != nil {
		return err
	}
	count := 0
	for _, node := range nodes {
		count += p.State.Renew(node.Name)
	}
	rendered, err := p.WriteConfigs(nodes, project.Every)
	if err != nil {
		return err
	}
	p.Changed("Reissued %s; any others last as long as their CA. Running machines need no change.", words.Plural(count, "certificate"))
	warnOfExpiry(p, rendered)
	return nil
}
