// Package poolfile reads RunnerPools and RunnerQuotas from files, and checks them offline by the CRD's own schema and rules.
package poolfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/scaling"
)

const poolKind, quotaKind = "RunnerPool", "RunnerQuota"

// Read gives the valid pools of a YAML or JSON file, with defaults and without status. It skips other kinds.
// Faults in the content come as Problems, beside the pools that have none; name is the file's name in those.
func Read(name string, r io.Reader) ([]*v1alpha1.RunnerPool, error) {
	located, err := ReadLocated(name, r)
	var pools []*v1alpha1.RunnerPool
	for _, pool := range located.Pools {
		pools = append(pools, pool.RunnerPool)
	}
	return pools, err
}

// Pool is a valid pool, and the place where it starts.
type Pool struct {
	*v1alpha1.RunnerPool
	File string
	Line int
}

// Quota is a valid quota, and its file.
type Quota struct {
	*v1alpha1.RunnerQuota
	File string
}

// Contents are the valid objects of some files.
type Contents struct {
	Pools  []Pool
	Quotas []Quota
}

// ReadLocated is Read, with quotas too and each object's place.
func ReadLocated(name string, r io.Reader) (found Contents, err error) {
	documents, err := Documents(name, r)
	if err != nil {
		return found, err
	}
	var problems Problems
	for _, document := range documents {
		v := &validator{document: document}
		switch v.kind() {
		case poolKind:
			if pool := v.readPool(); len(v.problems) == 0 {
				found.Pools = append(found.Pools, Pool{pool, name, document.Line})
			}
		case quotaKind:
			if quota := (&v1alpha1.RunnerQuota{}); v.readObject(quotaSchema, quota, &quota.ObjectMeta) && len(v.problems) == 0 {
				found.Quotas = append(found.Quotas, Quota{quota, name})
			}
		}
		slices.SortStableFunc(v.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
		problems = append(problems, v.problems...)
	}
	if len(problems) > 0 {
		return found, problems
	}
	return found, nil
}

// kind is empty for another's kind. It reports a document that was probably meant as one of ours.
func (v *validator) kind() string {
	apiVersion, kind := v.document.APIVersion, v.document.Kind
	ours := strings.HasPrefix(apiVersion, v1alpha1.GroupVersion.Group+"/")
	switch {
	case kind == "":
		// A folder of pools may hold a chart's values or a kustomization.yaml, which have no kind and none of these fields.
		var object struct{ Metadata, Spec json.RawMessage }
		if _ = json.Unmarshal(v.document.JSON, &object); ours || object.Metadata != nil || object.Spec != nil {
			v.report("kind", "is required")
		}
	case (kind == poolKind || kind == quotaKind) && apiVersion != v1alpha1.GroupVersion.String():
		v.report("apiVersion", "must be "+v1alpha1.GroupVersion.String())
	case kind == poolKind || kind == quotaKind:
		return kind
	case strings.EqualFold(kind, quotaKind), ours && strings.Contains(strings.ToLower(kind), "quota"):
		v.report("kind", "unknown kind; did you mean "+quotaKind+"?")
	case strings.EqualFold(kind, poolKind), ours && kind != "EphemeralRunner" && kind != "WorkflowJob":
		v.report("kind", "unknown kind; did you mean "+poolKind+"?")
	}
	return ""
}

// readPool gives a pool that is only of use if no problem was reported.
func (v *validator) readPool() *v1alpha1.RunnerPool {
	pool := &v1alpha1.RunnerPool{}
	if v.readObject(poolSchema, pool, &pool.ObjectMeta) {
		v.checkLabels(pool.Spec.Labels)
		v.checkPod(pool)
		v.reportError(scaling.Check(pool))
	}
	return pool
}

// readObject tells whether the document fits the schema, so that into, which holds meta, is filled.
func (v *validator) readObject(load func() (*schema, error), into any, meta *metav1.ObjectMeta) bool {
	root, err := load()
	var object map[string]any
	if err == nil {
		err = kubejson.Unmarshal(v.document.JSON, &object)
	}
	if err != nil {
		v.reportError(err)
		return false
	}
	delete(object, "status")
	if v.check(root, object, nil); len(v.problems) > 0 {
		return false
	}
	data, err := json.Marshal(object)
	if err == nil {
		err = kubejson.Unmarshal(data, into)
	}
	if err != nil {
		v.reportError(err)
		return false
	}
	// kubectl supplies a namespace that the file leaves out.
	for _, err := range validation.ValidateObjectMeta(meta, meta.Namespace != "", validation.NameIsDNSSubdomain, field.NewPath("metadata")) {
		v.reportError(err)
	}
	return true
}

func (v *validator) reportError(err error) {
	if fault, ok := errors.AsType[*field.Error](err); ok {
		v.report(fault.Field, cmp.Or(fault.Detail, fault.ErrorBody()))
	} else if err != nil {
		v.report("", err.Error())
	}
}
