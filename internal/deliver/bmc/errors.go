package bmc

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/stmcginnis/gofish/common"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/refusal"
)

// cause returns one of the failures of a collection's members, or else the error itself.
func cause(err error) error {
	if all, isCollection := errors.AsType[*common.CollectionError](err); isCollection {
		return all.Failures[slices.Min(slices.Collect(maps.Keys(all.Failures)))]
	}
	return err
}

func hasStatus(err error, statuses ...int) bool {
	answer, answered := errors.AsType[*common.Error](cause(err))
	return answered && slices.Contains(statuses, answer.HTTPReturnedStatusCode)
}

// iLO answers so, with status 400, just after a change of power.
var notNow = regexp.MustCompile(`InvalidOperationForSystemState|UnableToModifyDuringSystemPOST`)

// An ETag may change between a GET and the PATCH, as the machine's state does.
var passingStatuses = []int{
	http.StatusConflict, http.StatusPreconditionFailed, http.StatusPreconditionRequired,
	http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable,
}

func mayPass(err error) bool {
	if _, isCutOff := errors.AsType[*net.OpError](cause(err)); isCutOff {
		return true
	}
	return hasStatus(err, passingStatuses...) || hasStatus(err, http.StatusBadRequest) && notNow.MatchString(err.Error())
}

const busyTimeout = 30 * time.Second

// try repeats a request while the BMC is busy, and logs in again if the session has lapsed, as it does during an install.
func (s *System) try(ctx context.Context, request func() error) (err error) {
	_, sessionErr := s.api.GetSession()
	mayLogIn := sessionErr == nil
	_ = parallel.RetryFor(ctx, busyTimeout, func() error {
		if err = request(); mayLogIn && hasStatus(err, http.StatusUnauthorized) {
			mayLogIn = false
			if err = s.logIn(); err == nil {
				err = request()
			}
		}
		if mayPass(err) {
			return err
		}
		return nil
	})
	return cmp.Or(ctx.Err(), cause(err))
}

// refuse completes a sentence about the BMC.
func (s *System) refuse(reason refusal.Reason, format string, args ...any) error {
	return reason.For(s.access.Node, "the BMC of %s %s", s.access.Node, fmt.Sprintf(format, args...))
}

// explain turns the failure of a request into a refusal. what completes "cannot".
func (s *System) explain(what string, err error) error {
	if _, refused := errors.AsType[refusal.Refusals](err); refused || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if unknown, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return s.refuse(refusal.BMCUnknown, "has a certificate that is not trusted: %s\n  Its fingerprint is %s",
			s.quote(strings.TrimPrefix(unknown.Err.Error(), "x509: ")), fingerprint(unknown.UnverifiedCertificates[0]))
	}
	if failed, is := errors.AsType[*url.Error](err); is {
		return s.refuse(refusal.BMCUnreachable, "cannot be reached at %s: %s", s.access.URL, s.quote(failed.Err.Error()))
	}
	switch {
	case hasStatus(err, http.StatusUnauthorized, http.StatusForbidden):
		return s.refuse(refusal.BMCLogin, "does not let %s %s: %s", strictyaml.Printable(s.access.Username), what, s.describe(err))
	case s.uri == "" && (hasStatus(err, http.StatusNotFound) || !errors.As(err, new(*common.Error))):
		return s.refuse(refusal.BMCUnreachable, "has no Redfish service at %s: %s", s.access.URL, s.describe(err))
	}
	return s.refuse(refusal.BMCFailed, "failed to %s: %s", what, s.describe(err))
}

// describe returns a Redfish error's status and its most exact message.
func (s *System) describe(err error) string {
	answer, answered := errors.AsType[*common.Error](err)
	if !answered {
		return s.quote(err.Error())
	}
	message := answer.Message
	if len(answer.ExtendedInfos) > 0 {
		message = cmp.Or(answer.ExtendedInfos[0].Message, answer.ExtendedInfos[0].MessageID)
	} else if answer.Code == "" {
		message = http.StatusText(answer.HTTPReturnedStatusCode) // the body is some web page
	}
	return fmt.Sprintf("HTTP %d: %s", answer.HTTPReturnedStatusCode, s.quote(message))
}

// quote makes the BMC's words safe to print. They may repeat the password, or the secret part of the image's URL.
func (s *System) quote(text string) string {
	text = strings.ReplaceAll(text, s.access.Password.Value, "(masked)")
	if s.image != "" {
		text = strings.ReplaceAll(text, path.Base(path.Dir(s.image)), "(masked)")
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	return strings.TrimSuffix(fmt.Sprintf("%.300s", text), ".")
}
