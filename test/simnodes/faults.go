package simnodes

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/test/simgithub"
)

// Why a pod's containers stop. Only errDeleted can count a job as killed.
var (
	errDeleted       = errors.New("the pod was deleted")
	errDeletedByUser = fmt.Errorf("a user deleted the pod: %w", simgithub.ErrFault)
	errEvicted       = fmt.Errorf("evicted: %w", simgithub.ErrFault)
	errOutOfMemory   = fmt.Errorf("out of memory: %w", simgithub.ErrNodeLost)
	errNodeLost      = fmt.Errorf("the node is silent: %w", simgithub.ErrNodeLost)
	errStopped       = fmt.Errorf("the simulation ended: %w", simgithub.ErrNodeLost)
)

// Evict ends a pod as node pressure does: it stays in the API, Failed with the reason Evicted.
func (n *Nodes) Evict(namespace, name string) error { return n.interrupt(namespace, name, errEvicted) }

// OutOfMemory kills a pod's runner container, with exit code 137 and the reason OOMKilled.
func (n *Nodes) OutOfMemory(namespace, name string) error {
	return n.interrupt(namespace, name, errOutOfMemory)
}

// LoseNode silences a pod's node. The pod still reads Running, turns unready after 50 s and is
// deleted 5 minutes later, but no graceful deletion ever completes.
func (n *Nodes) LoseNode(namespace, name string) error {
	return n.interrupt(namespace, name, errNodeLost)
}

// RemoveNode takes a pod's node out of the cluster: the pod vanishes with no last status.
func (n *Nodes) RemoveNode(namespace, name string) error {
	if err := n.LoseNode(namespace, name); err != nil {
		return err
	}
	client := n.config.Client.CoreV1()
	pod, err := client.Pods(namespace).Get(n.alive, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if pod.Spec.NodeName != "" {
		err = client.Nodes().Delete(n.alive, pod.Spec.NodeName, metav1.DeleteOptions{})
	}
	return errors.Join(err, client.Pods(namespace).Delete(n.alive, name, *metav1.NewDeleteOptions(0)))
}

// DeletePod is `kubectl delete pod`. A job that it ends counts as lost, whereas any other deletion
// is held against the product.
func (n *Nodes) DeletePod(namespace, name string) error {
	w, err := n.worker(namespace, name)
	if err != nil {
		return err
	}
	w.deletedByUser.Store(true)
	return n.config.Client.CoreV1().Pods(namespace).Delete(n.alive, name, metav1.DeleteOptions{})
}

func (n *Nodes) interrupt(namespace, name string, cause error) error {
	w, err := n.worker(namespace, name)
	if err != nil {
		return err
	}
	if !w.bound.Load() {
		return fmt.Errorf("pod %s/%s has no node", namespace, name)
	}
	w.halt(cause)
	return nil
}

func (n *Nodes) worker(namespace, name string) (*worker, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.workers[types.NamespacedName{Namespace: namespace, Name: name}]; w != nil {
		return w, nil
	}
	return nil, fmt.Errorf("the nodes know no pod %s/%s", namespace, name)
}
