package fakecluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (call apiCall) find() (object, error) {
	if found := call.store.get(call.resource, call.namespace, call.name); found != nil {
		return found, nil
	}
	return nil, apierrors.NewNotFound(call.resource.groupResource(), call.name)
}

func get(call apiCall) (int, any, error) {
	found, err := call.find()
	return http.StatusOK, found, err
}

func (m *Machine) delete(call apiCall) (int, any, error) {
	var options metav1.DeleteOptions
	if err := json.Unmarshal([]byte(cmp.Or(string(call.body), "{}")), &options); err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	found, err := call.find()
	if err != nil {
		return 0, nil, err
	}
	if err := call.checkPreconditions(found, &options); err != nil {
		return 0, nil, err
	}
	if call.dryRun() || len(options.DryRun) > 0 {
		return http.StatusOK, found, nil
	}
	switch found := found.(type) {
	case *corev1.Pod:
		m.deletePod(found, &options)
		return http.StatusOK, cmp.Or(call.store.get(pods, call.namespace, call.name), object(found)), nil
	case *corev1.Node:
		call.store.deleteNode(call.name)
	default:
		call.store.remove(call.resource, call.namespace, call.name)
		if call.name == clientCAsConfigMap {
			m.publishCAs()
		}
	}
	details := &metav1.StatusDetails{Name: call.name, Group: call.resource.version.Group, Kind: call.resource.plural, UID: found.GetUID()}
	return http.StatusOK, metav1.Status{TypeMeta: statusType, Status: metav1.StatusSuccess, Details: details}, nil
}

func (call apiCall) checkPreconditions(o object, options *metav1.DeleteOptions) error {
	var mismatch string
	switch wanted := options.Preconditions; {
	case wanted == nil:
		return nil
	case wanted.UID != nil && *wanted.UID != o.GetUID():
		mismatch = fmt.Sprintf("the UID in the precondition (%s) does not match the UID in record (%s)", *wanted.UID, o.GetUID())
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != o.GetResourceVersion():
		mismatch = fmt.Sprintf("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s)", *wanted.ResourceVersion, o.GetResourceVersion())
	default:
		return nil
	}
	return apierrors.NewConflict(call.resource.groupResource(), call.name, errors.New(mismatch))
}
