# Every target needs only Go, and installs what else it uses.

GOLANGCI_LINT_VERSION := 2.12.2
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/startline
GOLANGCI_LINT ?= $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint

SHELL := bash
.DEFAULT_GOAL := help
.PHONY: help build test faults lint generate verify demo dev bench soak deploy image kube-assets

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/startline
	go build -o bin/startline ./cmd/startline

# These take minutes each.
FAULT_TESTS := CrashPoint|ShortSoak

# The end-to-end tests fill two cores by themselves, so they run after the rest.
test: kube-assets ## Run every test but the crash points and the soak; ARGS=-race adds the race detector
	@set -o pipefail; { failed=0; \
	  go test -json -timeout 30m -skip '$(FAULT_TESTS)' $(ARGS) $$(go list ./... | grep -v /test/e2e) || failed=1; \
	  go test -json -timeout 45m -skip '$(FAULT_TESTS)' $(ARGS) ./test/e2e && exit $$failed; } | go run ./test/report

faults: kube-assets ## Run the crash points and a short soak
	@set -o pipefail; go test -json -timeout 30m -p 1 -run '$(FAULT_TESTS)' $(ARGS) ./test/e2e ./test/soak | go run ./test/report

lint: $(GOLANGCI_LINT) ## Run golangci-lint
	$(GOLANGCI_LINT) run ./...

generate: ## Regenerate the CRDs and other generated files
	hack/generate.sh

verify: ## Check generated files, formatting, go vet and the 32-bit build
	hack/verify.sh

demo: kube-assets ## Run a burst of jobs in the simulated world
	@go run ./hack/demo $(ARGS)

dev: kube-assets ## Keep the simulated world up, for kubectl and curl
	@go run ./hack/dev $(ARGS)

bench: kube-assets ## Measure bursts against a bare API client
	go run ./test/bench $(ARGS)

soak: kube-assets ## Run thousands of jobs through random faults
	go run ./test/soak $(ARGS)

deploy: ## Deploy to the current cluster: make deploy REGISTRY=...
	hack/deploy.sh

image: ## Build the container image
	hack/image.sh

# Installs etcd and kube-apiserver once, before parallel test packages each try to.
kube-assets:
	@hack/kube-assets.sh >/dev/null

$(CACHE)/golangci-lint-%/bin/golangci-lint:
	command -v micromamba >/dev/null && \
	  micromamba create --quiet --yes --prefix $(dir $(@D)) --channel conda-forge golangci-lint=$* || \
	  GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*
