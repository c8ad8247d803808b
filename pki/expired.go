package pki

import (
	"slices"
	"time"
)

func authorityNamed(name string) authority {
	return authorities[slices.IndexFunc(authorities, func(a authority) bool { return a.name == name })]
}

// lastValid returns now or, if the CA has expired, its last second.
func (i issuer) lastValid(now time.Time) time.Time {
	if now.Before(i.certificate.NotAfter) {
		return now
	}
	return i.certificate.NotAfter.Add(-time.Second)
}

// These two are part of lifecycle.Keys.

func (k *keyring) CAExpiry(name string) time.Time {
	if ca, held := k.issuers[authorityNamed(name).file]; held {
		return ca.certificate.NotAfter
	}
	return time.Time{}
}

func (k *keyring) ReplaceCA(name, id, algorithm string, now time.Time) error {
	a := authorityNamed(name)
	a.commonName += "-" + id // by which Update finds the certificates to reissue
	pair, err := newAuthority(a, algorithm, now)
	if err != nil {
		return err
	}
	if a.file == clusterCA {
		k.FormerCAs = append(k.FormerCAs, k.Authorities[clusterCA].Certificate)
	}
	k.Authorities[a.file] = pair
	return k.loadIssuers(false)
}
