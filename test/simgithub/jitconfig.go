package simgithub

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// jitFiles is a config's content: file names and, in base64, their bytes.
type jitFiles struct {
	Runner      []byte `json:".runner"`
	Credentials []byte `json:".credentials"`
	Key         []byte `json:".credentials_rsaparams"`
}

type jitSettings struct {
	AgentID   int64  `json:"AgentId,string"`
	AgentName string `json:"AgentName"`
	GitHubURL string `json:"GitHubUrl"`
	Ephemeral bool   `json:"Ephemeral,string"`
}

// keyRepeats pads the stand-in for the private key, so that a config exceeds 4 KB as real ones can.
const keyRepeats = 84

func (w site) jitConfig(r *runner) string {
	return base64.StdEncoding.EncodeToString(mustJSON(jitFiles{
		Runner:      mustJSON(jitSettings{r.ID, r.Name, w.page(r.scope), true}),
		Credentials: []byte(r.secret),
		Key:         []byte(strings.Repeat(r.secret, keyRepeats)),
	}))
}

// decodeJITConfig returns zero values for a config that cannot be read.
func decodeJITConfig(config string) (runnerID int64, secret string) {
	var files jitFiles
	var settings jitSettings
	raw, err := base64.StdEncoding.DecodeString(config)
	if err != nil || json.Unmarshal(raw, &files) != nil || json.Unmarshal(files.Runner, &settings) != nil {
		return 0, ""
	}
	return settings.AgentID, string(files.Credentials)
}
