package world

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const (
	logLines     = 30
	sectionLines = 15
)

// Describe returns what helps to explain a failure: pools, live runners, pods, failed deliveries and
// the end of each service's log.
func (i *Install) Describe(ctx context.Context) string {
	var text strings.Builder
	section := func(title string, lines []string, err error) {
		if err != nil {
			lines = []string{err.Error()}
		}
		if len(lines) > 0 {
			fmt.Fprintf(&text, "\n--- %s (%d)\n%s", title, len(lines), lastLines(strings.Join(lines, "\n"), sectionLines))
		}
	}
	pools, err := listAll[v1alpha1.RunnerPool](ctx, i, &v1alpha1.RunnerPoolList{})
	section("pools", describeEach(pools, func(p v1alpha1.RunnerPool) string { return p.Name + " " + asJSON(p.Status) }), err)
	runners, err := i.ListRunners(ctx)
	section("runners", describeEach(runners, func(r v1alpha1.EphemeralRunner) string {
		return fmt.Sprint(r.Name, " ", r.Phase(), " ", strings.ReplaceAll(asJSON(r.Annotations), "startline.dev/", ""))
	}), err)
	pods, err := listAll[corev1.Pod](ctx, i, &corev1.PodList{})
	section("pods", describeEach(pods, describePod), err)
	section("unfinished jobs", i.Monitor.Unfinished(), nil)
	section("failed deliveries", i.failedDeliveries(), nil)
	for _, file := range i.Services.logFiles() {
		if log, err := os.ReadFile(file); err == nil && len(log) > 0 {
			fmt.Fprintf(&text, "\n--- %s\n%s", filepath.Base(file), lastLines(string(log), logLines))
		}
	}
	return text.String()
}

func (i *Install) failedDeliveries() (lines []string) {
	if i.Broker == nil {
		return nil
	}
	for _, delivery := range i.Broker.Deliveries() {
		if !delivery.Succeeded() {
			lines = append(lines, strings.TrimSpace(delivery.String()))
		}
	}
	return lines
}

func describePod(pod corev1.Pod) string {
	line := fmt.Sprint(pod.Name, " ", pod.Status.Phase)
	for _, status := range pod.Status.ContainerStatuses {
		line += " " + status.Name + "=" + asJSON(status.State)
	}
	return line
}

func describeEach[Item any](items []Item, describe func(Item) string) (lines []string) {
	for _, item := range items {
		lines = append(lines, describe(item))
	}
	return lines
}

func asJSON(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(encoded)
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
