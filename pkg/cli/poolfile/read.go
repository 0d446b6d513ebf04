// Package poolfile reads RunnerPools from files, and checks them offline by the CRD's own schema and rules.
package poolfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/scaling"
)

const poolKind = "RunnerPool"

// Read gives the valid pools of a YAML or JSON file, with defaults and without status. It skips other kinds.
// Faults in the content come as Problems, beside the pools that have none; name is the file's name in those.
func Read(name string, r io.Reader) ([]*v1alpha1.RunnerPool, error) {
	located, err := ReadLocated(name, r)
	var pools []*v1alpha1.RunnerPool
	for _, pool := range located {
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

// ReadLocated is Read, with each pool's place.
func ReadLocated(name string, r io.Reader) ([]Pool, error) {
	documents, err := Documents(name, r)
	if err != nil {
		return nil, err
	}
	root, err := poolSchema()
	if err != nil {
		return nil, fmt.Errorf("loading the RunnerPool's schema: %w", err)
	}
	var pools []Pool
	var problems Problems
	for _, document := range documents {
		v := &validator{document: document}
		if v.isPool() {
			if pool := v.readPool(root); len(v.problems) == 0 {
				pools = append(pools, Pool{pool, name, document.Line})
			}
		}
		slices.SortStableFunc(v.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
		problems = append(problems, v.problems...)
	}
	if len(problems) > 0 {
		return pools, problems
	}
	return pools, nil
}

// isPool reports a document that was probably meant as a pool, which must not pass as another kind.
func (v *validator) isPool() bool {
	apiVersion, kind := v.document.APIVersion, v.document.Kind
	ours := strings.HasPrefix(apiVersion, v1alpha1.GroupVersion.Group+"/")
	switch {
	case kind == "":
		// A folder of pools may hold a chart's values or a kustomization.yaml, which have no kind and none of these fields.
		var object struct{ Metadata, Spec json.RawMessage }
		if _ = json.Unmarshal(v.document.JSON, &object); ours || object.Metadata != nil || object.Spec != nil {
			v.report("kind", "is required")
		}
	case kind == poolKind && apiVersion != v1alpha1.GroupVersion.String():
		v.report("apiVersion", "must be "+v1alpha1.GroupVersion.String())
	case kind == poolKind:
		return true
	case strings.EqualFold(kind, poolKind), ours && kind != "EphemeralRunner" && kind != "WorkflowJob":
		v.report("kind", "unknown kind; did you mean "+poolKind+"?")
	}
	return false
}

// readPool gives a pool that is only of use if no problem was reported.
func (v *validator) readPool(root *schema) *v1alpha1.RunnerPool {
	var object map[string]any
	if err := kubejson.Unmarshal(v.document.JSON, &object); err != nil {
		v.reportError(err)
		return nil
	}
	delete(object, "status")
	if v.check(root, object, nil); len(v.problems) > 0 {
		return nil
	}
	pool := &v1alpha1.RunnerPool{}
	data, err := json.Marshal(object)
	if err == nil {
		err = kubejson.Unmarshal(data, pool)
	}
	if err != nil {
		v.reportError(err)
		return nil
	}
	// kubectl supplies a namespace that the file leaves out.
	for _, err := range validation.ValidateObjectMeta(&pool.ObjectMeta, pool.Namespace != "", validation.NameIsDNSSubdomain, field.NewPath("metadata")) {
		v.reportError(err)
	}
	v.checkLabels(pool.Spec.Labels)
	v.checkPod(pool)
	v.reportError(scaling.Check(pool))
	return pool
}

func (v *validator) reportError(err error) {
	if fault, ok := errors.AsType[*field.Error](err); ok {
		v.report(fault.Field, cmp.Or(fault.Detail, fault.ErrorBody()))
	} else if err != nil {
		v.report("", err.Error())
	}
}
