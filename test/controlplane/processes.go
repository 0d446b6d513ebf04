package controlplane

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"startline.dev/startline/test/child"
)

const pollInterval = 50 * time.Millisecond

func (c *ControlPlane) startEtcd() error {
	address, err := child.FreeAddress()
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + address
	c.etcd, err = c.run("etcd",
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls="+c.etcdURL,
		"--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls=http://127.0.0.1:0",
		"--unsafe-no-fsync="+strconv.FormatBool(!c.options.Fsync),
		"--log-level=warn")
	return err
}

func (c *ControlPlane) startAPIServer(ctx context.Context) error {
	host, port, err := net.SplitHostPort(c.address)
	if err != nil {
		return err
	}
	flags := append([]string{
		"--etcd-servers=" + c.etcdURL,
		"--bind-address=" + host,
		"--advertise-address=" + host,
		"--secure-port=" + port,
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=" + c.path(servingCertFile),
		"--tls-private-key-file=" + c.path(servingKeyFile),
		"--token-auth-file=" + c.path(tokenFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path(signingKeyFile),
		"--service-account-signing-key-file=" + c.path(signingKeyFile),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged=true",
	}, c.options.APIServerFlags...)
	process, err := c.run("kube-apiserver", flags...)
	if err != nil {
		return err
	}
	c.apiServer = process
	return c.await(ctx, "kube-apiserver", process, func(ctx context.Context) bool {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
	})
}

// StartControllerManager starts the real garbage collector and the disruption, namespace, resource quota and
// service account controllers, unless they run already. They act on the whole control plane until
// it stops. The error is ErrNoControllerManager if the program is not installed.
func (c *ControlPlane) StartControllerManager(ctx context.Context) error {
	const program = "kube-controller-manager"
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.controllerManager != nil {
		return nil
	}
	if _, err := os.Stat(filepath.Join(c.assets, program)); err != nil {
		return ErrNoControllerManager
	}
	kubeconfig := c.path("admin.kubeconfig")
	if err := WriteKubeconfig(kubeconfig, c.Config, ""); err != nil {
		return err
	}
	process, err := c.run(program,
		"--kubeconfig="+kubeconfig,
		"--controllers=disruption,garbagecollector,namespace,resourcequota,serviceaccount",
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=200",
		"--kube-api-burst=400")
	if err != nil {
		return err
	}
	c.controllerManager = process
	return c.await(ctx, program, process, func(ctx context.Context) bool {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespacePublic).Get(ctx, "default", metav1.GetOptions{})
		return err == nil
	})
}

func (c *ControlPlane) run(program string, flags ...string) (*child.Process, error) {
	log, err := os.Create(c.path(program + ".log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // The child has its own descriptor.
	cmd := exec.Command(filepath.Join(c.assets, program), flags...)
	cmd.Stdout, cmd.Stderr = log, log
	return child.Start(cmd)
}

func (c *ControlPlane) await(ctx context.Context, program string, process *child.Process, ready func(context.Context) bool) error {
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		select {
		case <-process.Exited():
			return false, os.ErrProcessDone
		default:
			return ready(ctx), nil
		}
	})
	if err != nil {
		return fmt.Errorf("%s did not become ready: %w\n%s%s", program, err, c.logTail("etcd"), c.logTail(program))
	}
	return nil
}

func (c *ControlPlane) logTail(program string) string {
	const size = 2000
	log, _ := os.ReadFile(c.path(program + ".log")) // It only adds detail to another error.
	return fmt.Sprintf("--- %s\n%s", program, log[max(0, len(log)-size):])
}

func (c *ControlPlane) path(name string) string { return filepath.Join(c.dir, name) }
