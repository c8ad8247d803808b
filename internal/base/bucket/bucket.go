// Package bucket reads and writes a folder of an S3-compatible store.
package bucket

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"example.com/bootsmith/internal/base/s3url"
)

// An Access says where a store is, and how to log in.
type Access struct {
	// Endpoint is "" for Amazon S3.
	Endpoint, Region string
	// With no AccessKey, the login is that of the environment, as for the AWS CLI.
	AccessKey, SecretKey string
	Roots                *x509.CertPool
	// Dial is nil for the system's network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Folder is an open Location. Its methods take names relative to it.
type Folder struct {
	s3url.Location
	client *minio.Client
}

// Open does not contact the store yet.
func Open(at s3url.Location, access Access) (*Folder, error) {
	endpoint, err := url.Parse(cmp.Or(access.Endpoint, "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	login := credentials.NewStaticV4(access.AccessKey, access.SecretKey, "")
	if access.AccessKey == "" {
		login = credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	}
	isSecure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(isSecure)
	if err != nil {
		return nil, err
	}
	if access.Dial != nil {
		transport.DialContext, transport.Proxy = access.Dial, nil
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: access.Roots}
	transport.DisableKeepAlives = true // nothing closes a Folder
	client, err := minio.New(endpoint.Host, &minio.Options{Creds: login, Secure: isSecure, Region: access.Region, Transport: transport, MaxRetries: 3})
	return &Folder{at, client}, err
}

func (f *Folder) key(name string) string { return path.Join(f.Path, name) }

// URL returns the s3 URL of an object.
func (f *Folder) URL(name string) string {
	return s3url.Location{Bucket: f.Bucket, Path: f.key(name)}.String()
}

func (f *Folder) failed(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %s: %w\n  Check the store, and backup.endpoint and backup.credentials in cluster.yaml", verb, f.URL(name), err)
}

// An Object is a file in a Folder.
type Object struct {
	Name string
	// Stored is by the store's clock.
	Stored time.Time
}

// List returns the objects under a subfolder, at any depth.
func (f *Folder) List(ctx context.Context, subfolder string) (objects []Object, err error) {
	options := minio.ListObjectsOptions{Prefix: strings.TrimPrefix(f.key(subfolder)+"/", "/"), Recursive: true}
	for object := range f.client.ListObjectsIter(ctx, f.Bucket, options) {
		if object.Err != nil {
			return nil, f.failed("list", subfolder, object.Err)
		}
		objects = append(objects, Object{strings.TrimPrefix(object.Key, f.Path+"/"), object.LastModified})
	}
	return objects, ctx.Err()
}

func (f *Folder) Download(ctx context.Context, name string, to io.Writer) error {
	object, err := f.client.GetObject(ctx, f.Bucket, f.key(name), minio.GetObjectOptions{})
	if err == nil {
		defer func() { _ = object.Close() }()
		_, err = io.Copy(to, object)
	}
	return f.failed("download", name, err)
}

// Upload stores a file. The object appears whole, or not at all.
func (f *Folder) Upload(ctx context.Context, name, file string) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	// Every store checks an MD5 digest, and not every store takes a signature in chunks.
	options := minio.PutObjectOptions{SendContentMd5: true, DisableContentSha256: true}
	_, err = f.client.PutObject(ctx, f.Bucket, f.key(name), content, info.Size(), options)
	return f.failed("upload", name, err)
}

func (f *Folder) Delete(ctx context.Context, name string) error {
	return f.failed("delete", name, f.client.RemoveObject(ctx, f.Bucket, f.key(name), minio.RemoveObjectOptions{}))
}

// LongestSignature is S3's limit.
const LongestSignature = 7 * 24 * time.Hour

// SignedURL returns a URL at which anyone can download an object for some time.
func (f *Folder) SignedURL(ctx context.Context, name string, lifetime time.Duration) (string, error) {
	signed, err := f.client.PresignedGetObject(ctx, f.Bucket, f.key(name), lifetime, nil)
	if err != nil {
		return "", f.failed("sign a URL for", name, err)
	}
	return signed.String(), nil
}
