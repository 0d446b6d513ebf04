package poolfile

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// checkOS refuses the fields that belong to another system than os.name. A base that Linux and Windows pools share often has them.
func (v *validator) checkOS(spec *corev1.PodSpec, path *field.Path) {
	if spec.OS == nil {
		return
	}
	os := spec.OS.Name
	v.oneOf(path.Child("os", "name"), string(os), string(corev1.Linux), string(corev1.Windows))
	v.checkSecurityFields(os, spec.SecurityContext, path)
	for i, container := range spec.InitContainers {
		v.checkSecurityFields(os, container.SecurityContext, path.Child("initContainers").Index(i))
	}
	for i, container := range spec.Containers {
		v.checkSecurityFields(os, container.SecurityContext, path.Child("containers").Index(i))
	}
	if os == corev1.Windows {
		v.refuseIf(spec.HostPID, path.Child("hostPID"), notWith(os))
		v.refuseIf(spec.HostIPC, path.Child("hostIPC"), notWith(os))
		v.refuseIf(spec.HostUsers != nil, path.Child("hostUsers"), notWith(os))
		v.refuseIf(spec.ShareProcessNamespace != nil, path.Child("shareProcessNamespace"), notWith(os))
	}
}

// checkSecurityFields takes a pointer to a pod's or a container's security context. Of their fields, runAsNonRoot
// is for both systems, windowsOptions for Windows, and all others for Linux.
func (v *validator) checkSecurityFields(os corev1.OSName, context any, parent *field.Path) {
	fields := reflect.ValueOf(context)
	if fields.IsNil() {
		return
	}
	for about, value := range fields.Elem().Fields() {
		name, _, _ := strings.Cut(about.Tag.Get("json"), ",")
		set := !value.IsZero() && (value.Kind() != reflect.Slice || value.Len() > 0)
		foreign := name != "runAsNonRoot" && (name == "windowsOptions") != (os == corev1.Windows)
		v.refuseIf(set && foreign, parent.Child("securityContext", name), notWith(os))
	}
}

func notWith(os corev1.OSName) string { return "cannot be set with os.name: " + string(os) }
