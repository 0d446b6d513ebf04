package arcimport

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"startline.dev/startline/pkg/core/scope"
)

const publicGitHub = "github.com"

func parseHostOrScope(raw string) (scope.Scope, error) {
	if raw == "" {
		return scope.Scope{}, nil
	}
	if !strings.Contains(raw, "://") {
		raw = "https://" + raw
	}
	server, err := scope.ParseServer(raw)
	// The API's address is what ARC's legacy controller is given.
	bare := strings.TrimSuffix(strings.TrimRight(raw, "/"), "/api/v3")
	if err != nil || strings.Count(bare, "/") == 2 {
		return scope.Scope{Server: server}, err
	}
	return scope.Parse(raw)
}

func (im *importer) hasScope() bool { return im.github.Owner != "" || im.github.Enterprise != "" }

// setURL takes the input's URL, which may be empty, and applies --github-url.
func (c *conversion) setURL(path, raw string) {
	var err error
	switch {
	case c.hasScope():
		c.scope = c.github
	case raw == "":
		c.notes.add(Missing, path, "no organisation, repository or enterprise is named; pass --github-url https://HOST/OWNER")
		return
	default:
		if c.scope, err = scope.Parse(raw); err != nil {
			c.notes.add(Missing, path, "%v; correct it, or pass --github-url https://HOST/OWNER", err)
			return
		}
		c.scope.Server = cmp.Or(c.github.Server, c.scope.Server)
	}
	_, place, _ := strings.Cut(c.scope.Path(), "/")
	if c.scope.Enterprise != "" {
		place = c.scope.Path()
	}
	if c.scope.Enterprise != "" && c.pool.Spec.GitHub.ScaleSet == nil {
		c.notes.add(ToDo, path, "list the pool's repositories in searchRepositories, or a job whose webhook is lost is not found: GitHub cannot list an enterprise's jobs")
	}
	c.pool.Spec.GitHub.URL = c.scope.Web() + "/" + place
	if written, err := scope.Parse(raw); err == nil && written != c.scope {
		c.notes.add(Changed, path, "becomes %s, by --github-url", c.pool.Spec.GitHub.URL)
	}
	if c.isOtherHost() {
		c.notes.add(ToDo, path, "if %s has a private address, allow it in the runners' network policy", c.scope.Host)
	}
}

func (c *conversion) setGroup(spec *fields, key string) {
	switch group := take[string](spec, key); {
	case group == "" || strings.EqualFold(group, "default"):
	case c.scope.Repository != "":
		spec.note(Dropped, key, "a repository's runners have no group; for one, make github.url the organisation and list the repository in repositories")
	case c.pool.Spec.GitHub.ScaleSet != nil:
		c.pool.Spec.GitHub.RunnerGroup = group
	default:
		c.pool.Spec.GitHub.RunnerGroup, c.pool.Spec.AcceptUnlabeledJobs = group, true
		spec.note(Changed, key, "the group must exist, and the credential must be able to read it. acceptUnlabeledJobs is on for jobs that name "+
			"only the group; GitHub does not tell which group such a job wants, so turn it off in pools that have none")
	}
}

// useCredential reuses one of ARC's Secrets, unless --credential names another. The namespace may be unknown.
func (c *conversion) useCredential(path, namespace, name string) {
	switch {
	case c.Credential != "":
		c.pool.Spec.GitHub.Credentials = []string{c.Credential}
		if c.isOtherHost() {
			c.notes.add(ToDo, path, "see that the Secret %s/%s has the key github_url: %s", c.SystemNamespace, c.Credential, c.scope.Web())
		}
		return
	case name == "":
		c.notes.add(Missing, path, "no credential is named; create a Secret with ARC's keys in the namespace %s, and pass --credential", c.SystemNamespace)
		return
	case !isObjectName(name):
		c.notes.add(Missing, path, "is not the name of a Secret; correct it, or pass --credential")
		return
	}
	from := secretOrigin{namespace: cmp.Or(namespace, c.ARCNamespace), name: name, host: c.scope.Host}
	copied := c.nameCopy(from)
	c.pool.Spec.GitHub.Credentials = []string{copied}
	message := "copy ARC's Secret, once, to the system namespace; its keys stay, and the copy outlives ARC"
	if c.isOtherHost() {
		message += ". The copy gets the key github_url, since a credential is only sent to the host that it names"
	}
	if from.namespace == "" {
		message += ". The input does not say which namespace it is in: put that in place of " + unknownNamespace + ", or pass --arc-namespace"
	}
	c.notes = append(c.notes, Note{Kind: ToDo, Path: path, Message: message, Command: c.copyCommand(from.namespace, name, copied)})
}

// unknownNamespace stands in a command for a namespace that the user must fill in.
const unknownNamespace = "ARC_NAMESPACE"

// secretOrigin is one of ARC's Secrets, and the host that its copy is for. The namespace may be unknown.
type secretOrigin struct{ namespace, name, host string }

// nameCopy lets pools share a copy only if it is known to be of the same Secret.
func (im *importer) nameCopy(from secretOrigin) string {
	for n := 0; ; n++ {
		name := from.name
		if n == 1 && from.namespace != "" {
			name += "." + from.namespace
		} else if n > 0 {
			name += fmt.Sprint(".", max(n, 2))
		}
		if other, taken := im.credentials[name]; !taken || other == from && from.namespace != "" {
			im.credentials[name] = from
			return name
		}
	}
}

func (c *conversion) isOtherHost() bool { return c.scope.Host != "" && c.scope.Host != publicGitHub }

func (c *conversion) copyCommand(namespace, name, copied string) string {
	filter := fmt.Sprintf("{apiVersion, kind, data, metadata: {name: %q}", copied)
	if c.isOtherHost() {
		filter += fmt.Sprintf(", stringData: {github_url: %q}", c.scope.Web())
	}
	return fmt.Sprintf("kubectl -n %s get secret %s -o json | jq %s | kubectl -n %s create -f -",
		shellWord(cmp.Or(namespace, unknownNamespace)), name, shellWord(filter+"}"), c.SystemNamespace)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
