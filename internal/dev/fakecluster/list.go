package fakecluster

import (
	"fmt"
	"net/http"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// A listCall is a list or a watch.
type listCall struct {
	apiCall
	options metav1.ListOptions
	fields  fields.Selector
	labels  labels.Selector
}

type objectList struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []object        `json:"items"`
}

// A continue token holds the first page's revision, and the last key that was sent.
const continueToken = "%d:%s"

func (m *Machine) listOrWatch(resource *resource) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		call, err := parseListCall(m.newCall(resource, r))
		switch {
		case err != nil:
			writeError(w, apierrors.NewBadRequest(err.Error()))
		case call.options.Watch:
			m.serveWatch(w, r, call)
		default:
			m.serve(resource, func(apiCall) (int, any, error) {
				page, err := call.list()
				return http.StatusOK, page, err
			})(w, r)
		}
	}
}

func parseListCall(base apiCall) (call listCall, err error) {
	call.apiCall = base
	if err := metav1.Convert_url_Values_To_v1_ListOptions(&base.query, &call.options, nil); err != nil {
		return call, err
	}
	if call.fields, err = fields.ParseSelector(call.options.FieldSelector); err != nil {
		return call, err
	}
	for _, requirement := range call.fields.Requirements() {
		if !selectableFields(base.resource.empty).Has(requirement.Field) {
			return call, fmt.Errorf("field label not supported: %s", requirement.Field)
		}
	}
	call.labels, err = labels.Parse(call.options.LabelSelector)
	return call, err
}

func selectableFields(o object) fields.Set {
	set := fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()}
	if pod, ok := o.(*corev1.Pod); ok {
		set["spec.nodeName"], set["status.phase"] = pod.Spec.NodeName, string(pod.Status.Phase)
	}
	if request, ok := o.(*certificatesv1.CertificateSigningRequest); ok {
		set["spec.signerName"] = request.Spec.SignerName
	}
	if secret, ok := o.(*corev1.Secret); ok {
		set["type"] = string(secret.Type)
	}
	if event, ok := o.(*corev1.Event); ok {
		about := event.InvolvedObject
		set["type"], set["reason"] = event.Type, event.Reason
		set["involvedObject.kind"], set["involvedObject.uid"] = about.Kind, string(about.UID)
		set["involvedObject.namespace"], set["involvedObject.name"] = about.Namespace, about.Name
	}
	return set
}

func (call listCall) selects(o object) bool {
	return o != nil && (call.namespace == "" || call.namespace == o.GetNamespace()) &&
		(call.fields.Empty() || call.fields.Matches(selectableFields(o))) && call.labels.Matches(labels.Set(o.GetLabels()))
}

// list serves every page from the revision of the first.
func (call listCall) list() (*objectList, error) {
	revision, lastKey := call.store.revision, ""
	if token := call.options.Continue; token != "" {
		if _, err := fmt.Sscanf(token, continueToken, &revision, &lastKey); err != nil {
			return nil, apierrors.NewBadRequest("invalid continue token: " + err.Error())
		}
	}
	objects, err := call.store.allAt(call.resource, revision)
	if err != nil {
		return nil, err
	}
	page := &objectList{
		TypeMeta: metav1.TypeMeta{APIVersion: call.resource.version.String(), Kind: call.resource.kind + "List"},
		Metadata: metav1.ListMeta{ResourceVersion: formatRevision(revision)},
		Items:    []object{},
	}
	for _, o := range objects {
		if keyOf(o) <= lastKey || !call.selects(o) {
			continue
		}
		if limit := int(call.options.Limit); limit > 0 && len(page.Items) == limit {
			page.Metadata.Continue = fmt.Sprintf(continueToken, revision, keyOf(page.Items[limit-1]))
			break
		}
		page.Items = append(page.Items, o)
	}
	return page, nil
}
