package arcimport

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	// bookkeeping matches the keys by which a tool claims an object. On a pool they would be a false claim.
	bookkeeping = regexp.MustCompile(`^(actions\.github\.com|actions\.summerwind\.dev|(meta\.)?helm\.sh|(app|kubectl)\.kubernetes\.io|[a-z]+\.toolkit\.fluxcd\.io)/|^argocd\.argoproj\.io/(instance|tracking-id)$`)
	notInAName  = regexp.MustCompile(`[^a-z0-9]+`)
)

func isObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// readObject takes what every Kubernetes object has, and gives its spec.
func (c *conversion) readObject(root *fields) (spec *fields) {
	root.ignore("apiVersion", "kind", "status")
	meta := root.object("metadata")
	meta.ignore("uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
		"managedFields", "selfLink", "finalizers")
	meta.drop("the pool belongs to no other object; see that the owner does not create ARC's object again", "ownerReferences")
	name, namespace := take[string](meta, "name"), take[string](meta, "namespace")
	c.arcName, c.arcNamespace = cmp.Or(c.arcName, name), cmp.Or(c.arcNamespace, namespace)
	c.keepMetadata(meta)
	return root.object("spec")
}

// keepMetadata puts the user's own labels and annotations on the pool.
func (c *conversion) keepMetadata(meta *fields) {
	merge(&c.pool.Labels, ownEntries(meta, "labels"))
	merge(&c.pool.Annotations, ownEntries(meta, "annotations"))
}

func ownEntries(meta *fields, key string) map[string]string {
	entries := take[map[string]string](meta, key)
	var foreign []string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if bookkeeping.MatchString(name) {
			foreign = append(foreign, name)
			delete(entries, name)
		}
	}
	if len(foreign) > 0 {
		meta.note(Dropped, key, "%s: these describe ARC's object to its tools; add any that you select by", strings.Join(foreign, ", "))
	}
	return entries
}

// merge adds the entries that target lacks.
func merge(target *map[string]string, entries map[string]string) {
	if len(entries) == 0 {
		return
	}
	merged := maps.Clone(entries)
	maps.Copy(merged, *target)
	*target = merged
}

// namePool gives the pool a valid name that no earlier pool has.
func (c *conversion) namePool(path string) {
	wanted := cmp.Or(c.Name, c.arcName)
	if wanted == "" {
		c.notes.add(Missing, path, "the runners have no name; pass --name")
		return
	}
	const room = validation.DNS1123LabelMaxLength
	slug := func(name string, length int) string {
		name = notInAName.ReplaceAllString(strings.ToLower(name), "-")
		return cmp.Or(strings.Trim(name[:min(len(name), length)], "-"), "runners")
	}
	name := slug(wanted, room)
	if c.poolNames.Has(name) {
		name = slug(wanted+"-"+c.arcNamespace, room)
	}
	for n := 2; c.poolNames.Has(name); n++ {
		name = fmt.Sprintf("%s-%d", slug(wanted, room-6), n)
	}
	if name != wanted {
		c.notes.add(Changed, path, "the pool is named %s, since a name must be a DNS label of its own; runs-on is not affected", name)
	}
	c.poolNames.Insert(name)
	c.pool.Name = name
}

// finishLabels adds those of the options, and keeps one of each, since GitHub ignores their letter case.
func (c *conversion) finishLabels() {
	seen := sets.Set[string]{}
	written := append(c.pool.Spec.Labels, c.Labels...)
	c.pool.Spec.Labels = nil
	// ARC hands the runner its labels joined by commas, so a comma in one makes two.
	for label := range strings.SplitSeq(strings.Join(written, ","), ",") {
		if label = strings.TrimSpace(label); label != "" && !seen.Has(strings.ToLower(label)) {
			seen.Insert(strings.ToLower(label))
			c.pool.Spec.Labels = append(c.pool.Spec.Labels, label)
		}
	}
}
