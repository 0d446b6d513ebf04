package source

import "startline.dev/startline/pkg/runtime"

// Role has the function's port take signed webhooks, and no CloudEvents. It has no rights in the cluster.
func Role(rt *runtime.Runtime) error {
	receiver, err := New(rt.Deps, rt.Config.WebhookSecret)
	if err != nil {
		return err
	}
	rt.Serve(runtime.PostOnly(receiver.ServeHTTP))
	return rt.NeedSink()
}
