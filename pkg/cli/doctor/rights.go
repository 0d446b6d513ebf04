package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
)

// Right is one thing that the manifests let a service account do.
type Right struct {
	Account string
	authorizationv1.ResourceAttributes
	Allowed bool
}

func (r Right) String() string {
	what := strings.TrimSuffix(r.Verb+" "+r.Resource+"/"+r.Subresource, "/")
	if r.Namespace != "" {
		what += " in " + r.Namespace
	}
	return what
}

// accounts are those that the install's shape uses.
func (f *Facts) accounts() []string {
	switch f.Shape {
	case Standalone:
		return []string{"startline-standalone"}
	case OneFunction:
		return []string{"startline-source", "startline-all", "startline-watcher"}
	}
	accounts := []string{"startline-watcher"}
	for _, service := range f.expected("Service") {
		accounts = append(accounts, service.Spec.Template.Spec.ServiceAccountName)
	}
	return accounts
}

// neededRights follows the shipped bindings to their roles. The cluster may grant the same in any other way.
func (f *Facts) neededRights() (rights []Right) {
	accounts := f.accounts()
	for _, binding := range slices.Concat(f.expected("ClusterRoleBinding"), f.expected("RoleBinding")) {
		for _, subject := range binding.Subjects {
			if !slices.Contains(accounts, subject.Name) {
				continue
			}
			for _, attributes := range f.granted(binding) {
				if right := (Right{Account: subject.Name, ResourceAttributes: attributes}); !slices.Contains(rights, right) {
					rights = append(rights, right)
				}
			}
		}
	}
	return rights
}

func (f *Facts) granted(binding *Object) (all []authorizationv1.ResourceAttributes) {
	for _, role := range f.expected(binding.RoleRef.Kind) {
		if role.Name != binding.RoleRef.Name || role.Namespace != "" && role.Namespace != binding.Namespace {
			continue
		}
		for _, rule := range role.Rules {
			for _, name := range rule.Resources {
				resource, subresource, _ := strings.Cut(name, "/")
				for _, verb := range rule.Verbs {
					all = append(all, authorizationv1.ResourceAttributes{
						Namespace: binding.Namespace, Verb: verb, Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
					})
				}
			}
		}
	}
	return all
}

// reviewRights asks the API server's own authoriser.
func (g *gatherer) reviewRights(ctx context.Context) {
	g.Rights = g.neededRights()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i := range g.Rights {
		group.Go(func() error { return g.review(ctx, &g.Rights[i]) })
	}
	g.RightsErr = group.Wait()
}

func (g *gatherer) review(ctx context.Context, right *Right) error {
	review := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + g.SystemNamespace + ":" + right.Account,
		Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + g.SystemNamespace},
		ResourceAttributes: &right.ResourceAttributes,
	}}
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	request := g.api.Post().AbsPath("/apis/authorization.k8s.io/v1/subjectaccessreviews").SetHeader("Content-Type", "application/json")
	err = answer(request.Body(body).Do(ctx), &review)
	right.Allowed = review.Status.Allowed
	return err
}

func (f *Facts) checkRBAC() []Finding {
	found := findings{check: RBAC}
	if found.unread("", "the rights of other accounts", f.RightsErr) {
		return found.list
	}
	for _, account := range f.accounts() {
		var denied []string
		for _, right := range f.Rights {
			if right.Account == account && !right.Allowed {
				denied = append(denied, right.String())
			}
		}
		if f.Accounts.Err == nil && f.Accounts.named(account) == nil {
			found.add(Failure, account, "The service account does not exist in namespace "+f.SystemNamespace+".", reapply)
		} else if len(denied) > 0 {
			found.add(Failure, account, "It may not "+some(denied)+".", reapply)
		}
	}
	return found.orOK(fmt.Sprintf("The services have the %d rights that they need.", len(f.Rights)))
}
