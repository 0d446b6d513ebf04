package github

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
)

func appKeyPEM() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

func dataOf(values map[string]string) secretData {
	data := secretData{}
	for key, value := range values {
		data[key] = []byte(value)
	}
	return data
}

func TestASecretIsReadAsPeopleSaveIt(t *testing.T) {
	got, err := parseCredential("github", dataOf(map[string]string{
		keyToken: "\ufeffghp_abc\r\n", keyApp: "", keyLegacyURL: " HTTPS://Git.Example.com:443/api/v3/\n", keyNamespaces: "CI, builds\r\nweb\n",
	}))
	if err != nil || got.token != "ghp_abc" || got.server.Web() != "https://git.example.com" || !slices.Equal(got.namespaces, []string{"ci", "builds", "web"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err = parseCredential("github", dataOf(map[string]string{
		keyApp: "12\n", keyInstallation: " 7\n", keyPrivateKey: "\ufeff" + strings.ReplaceAll(appKeyPEM(), "\n", "\r\n"),
	}))
	if err != nil || got.app.issuer != "12" || got.app.installation != 7 || got.server.Host != "github.com" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABadSecretNamesItsKeyButNoValue(t *testing.T) {
	const secret = "hunter2"
	for name, c := range map[string]struct {
		data map[string]string
		key  string
	}{
		"empty":           {map[string]string{"token": secret}, keyToken},
		"token and App":   {map[string]string{keyToken: secret, keyApp: "1"}, "both"},
		"two lines":       {map[string]string{keyToken: secret + "\n" + secret}, keyToken},
		"no App id":       {map[string]string{keyInstallation: "7", keyPrivateKey: secret}, keyApp},
		"no installation": {map[string]string{keyApp: "1", keyInstallation: secret}, keyInstallation},
		"not a key":       {map[string]string{keyApp: "1", keyInstallation: "7", keyPrivateKey: secret}, keyPrivateKey},
		"plain http":      {map[string]string{keyToken: secret, keyURL: "http://git.example.com"}, keyURL},
		"password in URL": {map[string]string{keyToken: "t", keyURL: "https://me:" + secret + "@git.example.com"}, keyURL},
		"not a CA":        {map[string]string{keyToken: "t", keyCA: secret}, keyCA},
	} {
		_, err := parseCredential("mine", dataOf(c.data))
		refused := Refused(err)
		if refused == nil || refused.Reason != CredentialInvalid || !strings.Contains(refused.Message, c.key) ||
			!strings.Contains(refused.Message, "mine") || strings.Contains(refused.Message, secret) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
