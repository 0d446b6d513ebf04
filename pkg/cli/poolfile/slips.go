package poolfile

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// checkLabels refuses labels that the cluster would store, but that no job would ever ask for.
func (v *validator) checkLabels(labels []string) {
	for i, label := range labels {
		path := field.NewPath("spec", "labels").Index(i)
		v.refuseIf(strings.Contains(label, ","), path, "has a comma, so two labels were typed as one; make each an item of the list")
		v.refuseIf(label != strings.TrimSpace(label), path, "starts or ends with a space")
	}
}

// Duplicates reports each pool that would replace an earlier one. The namespace is that of pools that name none.
func Duplicates(pools []Pool, namespace string) (problems Problems) {
	first := map[types.NamespacedName]Pool{}
	for _, pool := range pools {
		key := types.NamespacedName{Namespace: cmp.Or(pool.Namespace, namespace), Name: pool.Name}
		if earlier, found := first[key]; found {
			message := fmt.Sprintf("the pool %s is also at %s:%d, and applying both would keep only the last", key, earlier.File, earlier.Line)
			problems = append(problems, Problem{File: pool.File, Line: pool.Line, Field: "metadata.name", Message: message})
		} else {
			first[key] = pool
		}
	}
	return problems
}

var sizeInBytes = regexp.MustCompile(`(?i)^ *([0-9.]{1,12}) *([kmgt])i?b? *$`)

// patternFault says in words what a pattern wants of a text, where the pattern is that of a Kubernetes quantity.
func patternFault(pattern *regexp.Regexp, text string) string {
	if !strings.Contains(pattern.String(), "[KMGTPE]i") {
		return "must match " + pattern.String()
	}
	if size := sizeInBytes.FindStringSubmatch(text); size != nil {
		return "is not a size as Kubernetes writes it, with no B and no space; write " + size[1] + strings.ToUpper(size[2]) + "i"
	}
	return "must be a number with an optional unit, such as 2, 500m, 512Mi or 2Gi"
}
