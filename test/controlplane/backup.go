package controlplane

import (
	"context"
	"os"
)

// BackUp copies etcd's data. The control plane is down meanwhile.
func (c *ControlPlane) BackUp(ctx context.Context) error { return c.copyData(ctx, "etcd", "backup") }

// Restore returns to the data of BackUp. Resource versions go back too, as they do when etcdutl
// restores a snapshot without --bump-revision.
func (c *ControlPlane) Restore(ctx context.Context) error { return c.copyData(ctx, "backup", "etcd") }

func (c *ControlPlane) copyData(ctx context.Context, from, to string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServer.Kill()
	c.etcd.Kill()
	if err := os.RemoveAll(c.path(to)); err != nil {
		return err
	}
	if err := os.CopyFS(c.path(to), os.DirFS(c.path(from))); err != nil {
		return err
	}
	if err := c.startEtcd(); err != nil {
		return err
	}
	return c.startAPIServer(ctx)
}
