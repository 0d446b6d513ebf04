package simnodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LogFault is what is wrong with every container's log.
type LogFault int32

// The faults.
const (
	LogsWork LogFault = iota
	// LogsUnreachable is an API server that cannot reach the kubelets.
	LogsUnreachable
	// LogsRotated leaves the last line only, since a kubelet serves just the newest file.
	LogsRotated
)

// SetLogFault changes how logs are served from now on.
func (n *Nodes) SetLogFault(fault LogFault) { n.logFault.Store(int32(fault)) }

// nodeCount is shared, because nodes have no namespace and installs share an API server.
var nodeCount atomic.Int64

// startKubelet opens the port that the API server asks for the logs of all these nodes.
func (n *Nodes) startKubelet() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.serveLog)
	n.kubelet = httptest.NewUnstartedServer(mux)
	n.kubelet.Config.ErrorLog = log.New(io.Discard, "", 0)
	n.kubelet.StartTLS()
}

// addNode registers a node for the pod, and gives its name.
func (w *worker) addNode() string {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", nodeCount.Add(1))}}
	address := w.nodes.kubelet.Listener.Addr().(*net.TCPAddr)
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.IP.String()}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port)
	w.call(func(ctx context.Context) error {
		_, err := w.nodes.config.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	return node.Name
}

func (n *Nodes) serveLog(reply http.ResponseWriter, request *http.Request) {
	w, err := n.worker(request.PathValue("namespace"), request.PathValue("pod"))
	if err != nil {
		http.Error(reply, err.Error(), http.StatusNotFound)
		return
	}
	fault, output := LogFault(n.logFault.Load()), w.output.Load()
	if fault == LogsUnreachable || errors.Is(context.Cause(w.running), errNodeLost) {
		panic(http.ErrAbortHandler)
	}
	if output == nil {
		http.Error(reply, "the container is waiting to start", http.StatusBadRequest)
		return
	}
	if request.PathValue("container") != runnerName {
		return
	}
	lines := slices.Collect(strings.Lines((*output)()))
	tail, err := strconv.Atoi(request.FormValue("tailLines"))
	if err != nil {
		tail = len(lines)
	}
	if fault == LogsRotated {
		tail = min(tail, 1)
	}
	text := strings.Join(lines[max(0, len(lines)-tail):], "")
	if limit, err := strconv.Atoi(request.FormValue("limitBytes")); err == nil {
		text = text[:min(limit, len(text))]
	}
	_, _ = io.WriteString(reply, text)
}

// prints sets what the runner container's log holds.
func (w *worker) prints(output func() string) { w.output.Store(&output) }
