package manifests

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const metricsPort = 9090

// adapt fits a document to the options. One that belongs to the runner namespace is repeated for each.
func (o Options) adapt(document *yaml.Node, runnerNamespaces []string) []*yaml.Node {
	switch at(document, "kind").Value {
	case "CustomResourceDefinition":
		return []*yaml.Node{document}
	case "ClusterRole", "ClusterRoleBinding":
		o.qualify(at(document, "metadata", "name"))
		o.qualify(at(document, "roleRef", "name"))
	case "Trigger":
		o.addBrokerSuffix(at(document, "metadata", "name"))
		o.addBrokerSuffix(at(document, "spec", "broker"))
	case "ApiServerSource", "PingSource":
		o.addBrokerSuffix(at(document, "spec", "sink", "ref", "name"))
	}
	namespaces := []string{o.SystemNamespace}
	if home(document).Value == DefaultRunnerNamespace {
		namespaces = runnerNamespaces
	}
	var copies []*yaml.Node
	for _, namespace := range namespaces {
		adapted := clone(document)
		eachMapping(adapted, o.substitute)
		for _, container := range containers(adapted) {
			o.adaptContainer(container)
		}
		setText(home(adapted), namespace)
		if at(adapted, "kind").Value == "Namespace" && slices.Contains(o.HooksNamespaces, namespace) {
			enforceBaseline(at(adapted, "metadata"))
		}
		copies = append(copies, adapted)
	}
	return copies
}

// containers are those of a Deployment or a Knative Service.
func containers(document *yaml.Node) []*yaml.Node {
	return at(document, "spec", "template", "spec", "containers").Content
}

func (o Options) adaptContainer(container *yaml.Node) {
	if o.Variant == Standalone && o.Exporter {
		addMetricsPort(container)
	}
	if o.KnFunc {
		roleFromEnv(container)
	}
	o.setEnv(at(container, "env"))
}

// enforceBaseline keeps a job that has the hooks' account from creating a privileged pod.
func enforceBaseline(metadata *yaml.Node) {
	labels := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{text("pod-security.kubernetes.io/enforce"), text("baseline")}}
	metadata.Content = append(metadata.Content, text("labels"), labels)
}

// home is the node that names a document's namespace.
func home(document *yaml.Node) *yaml.Node {
	if at(document, "kind").Value == "Namespace" {
		return at(document, "metadata", "name")
	}
	return at(document, "metadata", "namespace")
}

// qualify keeps two installs from overwriting each other's cluster-wide objects.
func (o Options) qualify(name *yaml.Node) {
	if o.SystemNamespace != DefaultSystemNamespace {
		setText(name, name.Value+"."+o.SystemNamespace)
	}
}

func (o Options) substitute(mapping *yaml.Node) {
	if namespace := at(mapping, "namespace"); namespace.Value == DefaultSystemNamespace {
		setText(namespace, o.SystemNamespace)
	}
	if image := at(mapping, "image"); image.Value == DefaultImage {
		setText(image, o.Image)
	}
	if at(mapping, "key").Value == "kubernetes.io/metadata.name" {
		values := at(mapping, "values")
		values.Content = nil
		for _, namespace := range o.RunnerNamespaces {
			values.Content = append(values.Content, text(namespace))
		}
	}
	switch value := at(mapping, "value"); at(mapping, "name").Value {
	case "SYSTEM_NAMESPACE":
		setText(value, o.SystemNamespace)
	case "RUNNER_NAMESPACE":
		setText(value, strings.Join(o.RunnerNamespaces, ","))
	case "K_SINK":
		setText(value, o.brokerAddress())
	}
}

// addBrokerSuffix gives the Kafka Broker and its Triggers names of their own, since Knative cannot change them in place.
func (o Options) addBrokerSuffix(name *yaml.Node) {
	if o.Variant == Kafka {
		setText(name, name.Value+kafkaSuffix)
	}
}

func (o Options) brokerAddress() string {
	ingress, name := "broker-ingress", Broker
	if o.Variant == Kafka {
		ingress, name = "kafka-broker-ingress", KafkaBroker
	}
	return fmt.Sprintf("http://%s.knative-eventing.svc.cluster.local/%s/%s", ingress, o.SystemNamespace, name)
}

func addMetricsPort(container *yaml.Node) {
	port := strconv.Itoa(metricsPort)
	env, ports := at(container, "env"), at(container, "ports")
	env.Content = append(env.Content, named("METRICS_ADDRESS", "value", text(":"+port)))
	ports.Content = append(ports.Content, named("metrics", "containerPort", &yaml.Node{Kind: yaml.ScalarNode, Value: port}))
}

func named(name, key string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{text("name"), text(name), text(key), value}}
}

// at follows keys down from a mapping. Where one is missing it gives an empty node that is part of nothing.
func at(node *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 {
		return node
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == keys[0] {
			return at(node.Content[i+1], keys[1:]...)
		}
	}
	return &yaml.Node{}
}

func eachMapping(node *yaml.Node, visit func(*yaml.Node)) {
	if node.Kind == yaml.MappingNode {
		visit(node)
	}
	for _, child := range node.Content {
		eachMapping(child, visit)
	}
}

// clone leaves comments out: they speak of the files, not of the install.
func clone(node *yaml.Node) *yaml.Node {
	copied := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value}
	for _, child := range node.Content {
		copied.Content = append(copied.Content, clone(child))
	}
	return copied
}

func setText(node *yaml.Node, value string) { *node = *text(value) }

// text is quoted where kubectl would read it as something else, such as a namespace named "no" or "2026".
func text(value string) *yaml.Node {
	node := &yaml.Node{}
	_ = node.Encode(value) // A string always encodes.
	return node
}
