package source

import (
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/pkg/runtime/bus"
)

// Role has the function's port take signed webhooks, and no CloudEvents. It has no rights in the cluster.
func Role(rt *runtime.Runtime) error {
	_, standalone := rt.Deps.Sink.(*bus.Local)
	receiver, err := New(rt.Deps, rt.Config.WebhookSecret, standalone || rt.Config.WebhookOptional)
	if err != nil {
		return err
	}
	if len(receiver.secrets) == 0 {
		rt.Logger.Infow("refusing every webhook, since GITHUB_WEBHOOK_SECRET is not set")
	}
	rt.Serve(runtime.PostOnly(receiver.ServeHTTP))
	return rt.NeedSink()
}
