package fakecluster

import (
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// StoreEndpoint is that of the fake's S3 store, which has one bucket, named backups, and checks no login.
const StoreEndpoint = "http://" + storeAddress

const storeAddress = "store.invalid:9000"

type storedObject struct {
	content []byte
	stored  time.Time
}

// PutObject stores an object in the bucket.
func (c *Cluster) PutObject(name string, content []byte) {
	c.locked(func() { c.objects[name] = storedObject{content, time.Now()} })
}

// Objects returns the content of each object in the bucket, by name.
func (c *Cluster) Objects() map[string][]byte {
	contents := map[string][]byte{}
	c.locked(func() {
		for name, object := range c.objects {
			contents[name] = object.content
		}
	})
	return contents
}

// RefuseInStore has the store deny each request for which refuses, unless it is nil, returns true.
func (c *Cluster) RefuseInStore(refuses func(*http.Request) bool) {
	c.locked(func() { c.storeRefuses = refuses })
}

// storeListener starts the store when it is first dialled.
func (c *Cluster) storeListener() *listener {
	if c.store == nil {
		c.store = (&Machine{cluster: c, listeners: map[int]*listener{}}).listen(0)
		go func() { _ = http.Serve(c.store, http.HandlerFunc(c.serveStore)) }() // it ends with the cluster
	}
	return c.store
}

type listedObject struct {
	Key          string
	LastModified time.Time
}

func (c *Cluster) serveStore(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	status, answer := http.StatusOK, []byte(nil)
	c.locked(func() { status, answer = c.answerStore(w.Header(), r, body) })
	w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
	w.WriteHeader(status)
	_, _ = w.Write(answer) // the client may have left
}

func (c *Cluster) answerStore(header http.Header, r *http.Request, body []byte) (int, []byte) {
	failure := func(code string) []byte { return []byte("<Error><Code>" + code + "</Code></Error>") }
	name, isInBucket := strings.CutPrefix(r.URL.Path, "/backups/")
	object, exists := c.objects[name]
	switch {
	case r.URL.Query().Has("location"):
		return http.StatusOK, []byte("<LocationConstraint/>")
	case c.storeRefuses != nil && c.storeRefuses(r):
		return http.StatusForbidden, failure("AccessDenied")
	case !isInBucket:
		return http.StatusNotFound, failure("NoSuchBucket")
	case name == "":
		return http.StatusOK, c.listObjects(r.URL.Query().Get("prefix"))
	case r.Method == http.MethodPut:
		c.objects[name] = storedObject{body, time.Now()}
		return http.StatusOK, nil
	case r.Method == http.MethodDelete:
		delete(c.objects, name)
		return http.StatusNoContent, nil
	case !exists:
		return http.StatusNotFound, failure("NoSuchKey")
	}
	header.Set("Last-Modified", object.stored.UTC().Format(http.TimeFormat))
	return http.StatusOK, object.content
}

func (c *Cluster) listObjects(prefix string) []byte {
	var listing struct {
		XMLName  xml.Name `xml:"ListBucketResult"`
		Contents []listedObject
	}
	for _, name := range slices.Sorted(maps.Keys(c.objects)) {
		if strings.HasPrefix(name, prefix) {
			listing.Contents = append(listing.Contents, listedObject{name, c.objects[name].stored.UTC()})
		}
	}
	text, _ := xml.Marshal(listing) // these types always can be
	return text
}
