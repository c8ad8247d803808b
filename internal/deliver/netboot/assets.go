package netboot

import (
	"context"
	"errors"
	"net/http"
	"time"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/strictyaml"
)

// isVerified reports whether the bundle's copy of a boot asset has been checked against its pinned digest.
func (s *Server) isVerified(asset download.File) bool {
	digest, _ := s.verified.Load(asset.Path)
	return digest == asset.Digest
}

const (
	watchInterval = time.Second
	retryInterval = 30 * time.Second
)

// syncAssets watches for new renders, and fetches their boot assets before machines ask for them.
func (s *Server) syncAssets(ctx context.Context) {
	notBefore, failing, known := map[string]time.Time{}, false, s.Rack.latest()
	failures := map[string]string{}
	for {
		current, err := s.Rack.refresh()
		if err != nil && !failing {
			s.Log.Error("cannot read the rendered configs", "error", err)
		} else if current != known {
			s.Log.Info("read a new render", "machines", len(current.list))
		}
		failing, known = err != nil, current
		for path, asset := range current.assets {
			if key := path + asset.Digest; !s.isVerified(asset) && time.Now().After(notBefore[key]) {
				delete(failures, path)
				if err := s.fetchAsset(ctx, asset); err != nil && ctx.Err() == nil {
					failures[path] = strictyaml.HideTokens(err.Error())
				}
				if err := s.Ledger.saveFetchFailures(failures); err != nil {
					s.Log.Error("cannot tell `bootsmith arm` which images are missing", "error", err)
				}
				notBefore[key] = time.Now().Add(retryInterval)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchInterval):
		}
	}
}

func (s *Server) fetchAsset(ctx context.Context, asset download.File) error {
	if asset.Digest == "" {
		s.Log.Error("no digest is pinned: run `bootsmith lock --netboot`, then render", "asset", asset.String())
		return errors.New("no digest is pinned")
	}
	s.Log.Info("checking or fetching", "asset", asset.String())
	_, err := s.Bundle.Fetch(ctx, asset)
	if err == nil {
		s.verified.Store(asset.Path, asset.Digest)
		s.Log.Info("ready", "asset", asset.String())
	} else if ctx.Err() == nil {
		s.Log.Error("cannot fetch; trying again soon", "asset", asset.String(), "error", err)
	}
	return err
}

// serveFile serves the bundle as mirrors.files expects. It withholds unverified boot assets, because iPXE cannot
// check digests as nodes do.
func (s *Server) serveFile(w http.ResponseWriter, r *http.Request) {
	if asset, wanted := s.Rack.latest().assets[r.PathValue("path")]; wanted && !s.isVerified(asset) {
		http.Error(w, "not fetched yet", http.StatusServiceUnavailable)
		return
	}
	s.Bundle.ServeFile(w, r, r.PathValue("path"))
}
