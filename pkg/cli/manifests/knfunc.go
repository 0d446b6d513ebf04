package manifests

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
)

// FuncFile fits the content of a func.yaml to options that Render has accepted.
func FuncFile(options Options, content []byte) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, errors.New("it is empty")
	}
	file := document.Content[0]
	eachMapping(file, options.substitute)
	options.setEnv(at(file, "run", "envs"))
	return yaml.Marshal(file)
}

// roleFromEnv turns `serve ROLE` into a variable: in an image that kn func built, arguments would replace the program.
func roleFromEnv(container *yaml.Node) {
	args, env := at(container, "args"), at(container, "env")
	env.Content = append(env.Content, named("ROLE", "value", args.Content[1]))
	i := slices.Index(container.Content, args)
	container.Content = slices.Delete(container.Content, i-1, i+1)
}
