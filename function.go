// Package function is the entry that `kn func` builds.
package function

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"startline.dev/startline/functions/exporter"
	"startline.dev/startline/functions/listen"
	"startline.dev/startline/functions/provision"
	"startline.dev/startline/functions/reap"
	"startline.dev/startline/functions/score"
	"startline.dev/startline/functions/source"
	"startline.dev/startline/functions/sweep"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/scaleset"
	"startline.dev/startline/pkg/runtime"
)

var all = runtime.Together(score.Role, provision.Role(protocols), reap.Role(protocols), sweep.Role)

var roles = map[string]runtime.Role{
	"source":     source.Role,
	"listen":     listen.Role,
	"score":      score.Role,
	"provision":  provision.Role(protocols),
	"reap":       reap.Role(protocols),
	"sweep":      sweep.Role,
	"all":        all,
	"exporter":   exporter.Role,
	"standalone": runtime.Together(runtime.Standalone(runtime.Together(source.Role, listen.Role, all)), exporter.OnMetricsAddress),
}

// protocols chooses how a pool's runners are registered at GitHub.
func protocols(credentials *github.Clients) github.RunnersFor {
	justInTime := rest.New(credentials)
	scaleSets := scaleset.New(justInTime)
	return func(target github.Target) github.Runners {
		if target.ScaleSet {
			return scaleSets
		}
		return justInTime
	}
}

// New makes the function whose role is in the variable ROLE; by default, all.
func New() *runtime.Function {
	// The variable is read at Start, which is the first call that can report an error.
	return runtime.New(func(rt *runtime.Runtime) error {
		role, err := findRole(rt.Config.Role)
		if err != nil {
			return fmt.Errorf("ROLE: %w", err)
		}
		return role(rt)
	})
}

// ForRole makes the function of the named role.
func ForRole(name string, options ...runtime.Option) (*runtime.Function, error) {
	role, err := findRole(name)
	if err != nil {
		return nil, err
	}
	return runtime.New(role, options...), nil
}

// Roles lists the names that ForRole takes.
func Roles() []string { return slices.Sorted(maps.Keys(roles)) }

func findRole(name string) (runtime.Role, error) {
	role := roles[strings.ToLower(strings.TrimSpace(name))]
	if role == nil {
		return nil, fmt.Errorf("there is no role %q; choose one of %s", name, strings.Join(Roles(), ", "))
	}
	return role, nil
}
