package scope

import (
	"strings"
	"testing"
)

func TestParseFindsTheScopeInTheAPI(t *testing.T) {
	for raw, want := range map[string]string{
		"https://github.com/acme":                  "https://api.github.com/orgs/acme",
		" HTTPS://WWW.GitHub.com:443/Acme/\n":      "https://api.github.com/orgs/Acme",
		"https://github.com/acme/web.git":          "https://api.github.com/repos/acme/web",
		"https://github.com/acme/.github":          "https://api.github.com/repos/acme/.github",
		"https://github.com/Enterprises/acme-corp": "https://api.github.com/enterprises/acme-corp",
		"https://acme.ghe.com/acme":                "https://api.acme.ghe.com/orgs/acme",
		"https://git.example.com:8443/acme":        "https://git.example.com:8443/api/v3/orgs/acme",
		"https://github.com.example.com/acme":      "https://github.com.example.com/api/v3/orgs/acme",
		"http://127.0.0.1:8090/acme":               "http://127.0.0.1:8090/api/v3/orgs/acme",
		"http://[::1]:8090/acme":                   "http://[::1]:8090/api/v3/orgs/acme",
		"http://localhost/acme":                    "http://localhost/api/v3/orgs/acme",
	} {
		if s, err := Parse(raw); err != nil || s.API()+s.Path() != want {
			t.Errorf("Parse(%q) leads to %s%s, %v; want %s", raw, s.API(), s.Path(), err, want)
		}
	}
}

func TestParseRefusesWithoutRepeatingAPassword(t *testing.T) {
	for _, raw := range []string{
		"", "acme", "github.com/acme", "https://github.com", "https://github.com/a/b/c", "https://github.com/acme/..",
		"https://github.com/a%20b", "https://github.com/acme/.git", "https://github.com/acme/...git",
		"http://github.com/acme", "http://localhost.example.com/acme", "ssh://github.com/acme",
		"https://me:hunter2@github.com/acme", "https://me:hunter2@git hub.com/acme",
	} {
		if s, err := Parse(raw); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Parse(%q) = %+v, %v", raw, s, err)
		}
	}
}
