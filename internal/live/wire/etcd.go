package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"
)

// PostEtcd calls etcd's JSON gateway. The caller closes the body.
func (c *Conn) PostEtcd(ctx context.Context, member, path string, in any) (io.ReadCloser, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, member+"/v3/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := c.etcd.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	var refusal struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal) // the status is enough without it
	return nil, &EtcdRefusal{cmp.Or(Printable(refusal.Message), response.Status)}
}

// An EtcdRefusal is an error response, which shows that the member is up.
type EtcdRefusal struct{ message string }

func (e *EtcdRefusal) Error() string { return e.message }

// AskEtcd calls the JSON gateway of a member that may be off.
func (c *Conn) AskEtcd(ctx context.Context, member, path string, in, out any) error {
	timeout := ProbeTimeout
	if c.HasServerOverride() {
		timeout *= 2 // the port-forward comes first
	}
	return c.AskEtcdWithin(ctx, timeout, member, path, in, out)
}

// ChangeEtcd is AskEtcd for a call that changes something.
func (c *Conn) ChangeEtcd(ctx context.Context, member, path string, in any) error {
	if err := c.beforeChange(ctx); err != nil {
		return err
	}
	return c.AskEtcd(ctx, member, path, in, &struct{}{})
}

// MaintainEtcd is ChangeEtcd for a call that goes through the whole database.
func (c *Conn) MaintainEtcd(ctx context.Context, member, path string, in any) error {
	if err := c.beforeChange(ctx); err != nil {
		return err
	}
	return c.AskEtcdWithin(ctx, 15*time.Minute, member, path, in, &struct{}{})
}

func (c *Conn) AskEtcdWithin(ctx context.Context, timeout time.Duration, member, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := c.PostEtcd(ctx, member, path, in)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	return json.NewDecoder(body).Decode(out)
}
