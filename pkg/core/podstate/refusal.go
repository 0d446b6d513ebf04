package podstate

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/core/record"
)

// RefusalOf is empty unless the API server has said no for a reason that a retry will not mend.
// A quota that wants requests or limits is a fault of the template, which no free room mends.
func RefusalOf(err error) record.Reason {
	switch {
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return record.QuotaExceeded
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return record.PodRefused
	}
	return ""
}
