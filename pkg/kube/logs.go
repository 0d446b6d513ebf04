package kube

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/events"
)

const maxLogLineBytes = 4096

// ReadLog visits each line of a container's log, so that memory does not depend on the log's size.
// A line of over 4 KiB is cut short.
func (c *Client) ReadLog(ctx context.Context, pod events.Ref, options corev1.PodLogOptions, visit func(line string)) error {
	stream, err := c.core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
		VersionedParams(&options, c.parameters).Stream(ctx)
	if err != nil {
		return fmt.Errorf("reading the log of %s: %w", pod, err)
	}
	defer func() { _ = stream.Close() }()
	reader := bufio.NewReaderSize(stream, maxLogLineBytes)
	for isRest := false; ; {
		line, continues, err := reader.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading the log of %s: %w", pod, err)
		}
		if !isRest {
			visit(string(line))
		}
		isRest = continues
	}
}
