package arcimport

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// namespacesOf gives each unit's pool its namespace. Whoever can edit a pool can read every Secret beside it, so
// where ARC kept runners in several namespaces, a pool that uses its namespace gets one for its team.
func namespacesOf(units []unit, options Options) []string {
	// A trial conversion shows what each pod refers to.
	trial, _ := newImporter(options)
	conversions, arcNamespaces := make([]*conversion, len(units)), sets.Set[string]{}
	for i, u := range units {
		_, conversions[i] = trial.convert(u, options.Namespace)
		arcNamespaces.Insert(conversions[i].team())
	}
	namespaces := make([]string, len(units))
	for i, c := range conversions {
		namespaces[i] = options.Namespace
		if len(arcNamespaces) > 1 && c.usesNamespace {
			namespaces[i] = teamNamespace(options.Namespace, c.team())
		}
	}
	return namespaces
}

// team is ARC's namespace. Runners whose namespace is unknown may be any team's, so each stands alone.
func (c *conversion) team() string { return cmp.Or(c.arcNamespace, c.ARCNamespace, c.pool.Name) }

// teamNamespace is never ARC's own namespace: the install sets policies on the namespaces that it serves, and removes them.
func teamNamespace(prefix, team string) string {
	name := prefix + "-" + team
	if len(name) > validation.DNS1123LabelMaxLength {
		return fmt.Sprintf("%.54s-%.4x", name, sha256.Sum256([]byte(name)))
	}
	return name
}

func (c *conversion) noteOwnNamespace() {
	if c.pool.Namespace != c.Namespace {
		c.notes.add(Changed, "", "the pool is in the namespace %s, apart from other teams' Secrets and accounts, as ARC had it", c.pool.Namespace)
	}
}
