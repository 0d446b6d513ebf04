package controlplane

import (
	"bytes"
	"context"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Request is a kind of call to the API server.
type Request struct {
	// Resource is a plural with any subresource, such as "pods" or "runnerpools/status".
	Resource string
	// Verb is GET, LIST, WATCH, POST, PUT, PATCH, APPLY, DELETE or DELETECOLLECTION.
	Verb string
}

// Requests counts finished calls, from every client and whatever their result.
type Requests map[Request]int

// Requests returns the API server's own counts since it started.
func (c *ControlPlane) Requests(ctx context.Context) (Requests, error) {
	text, err := c.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	counts := Requests{}
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		request := Request{Resource: labels["resource"], Verb: labels["verb"]}
		if request.Resource == "" {
			continue
		}
		if labels["subresource"] != "" {
			request.Resource += "/" + labels["subresource"]
		}
		counts[request] += int(metric.GetCounter().GetValue())
	}
	return counts, nil
}

// Since returns the calls made after an earlier count.
func (r Requests) Since(earlier Requests) Requests {
	difference := Requests{}
	for request, count := range r {
		if count > earlier[request] {
			difference[request] = count - earlier[request]
		}
	}
	return difference
}

// Writes counts the calls that change the given resources.
func (r Requests) Writes(resources ...string) int {
	return r.count(resources, "POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION")
}

// Reads counts the GET and LIST calls on the given resources.
func (r Requests) Reads(resources ...string) int { return r.count(resources, "GET", "LIST") }

func (r Requests) count(resources []string, verbs ...string) int {
	total := 0
	for request, count := range r {
		if slices.Contains(resources, request.Resource) && slices.Contains(verbs, request.Verb) {
			total += count
		}
	}
	return total
}
