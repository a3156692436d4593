# One set of flags for every build, so that all of them share the build cache.
# The tags drop the parts of the Tailscale library that probe outside hosts.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath -tags=ts_omit_cloud,ts_omit_captiveportal
export TS_NO_LOGS_NO_SUPPORT := true

# Programs are cached outside the checkout, where Go's os.UserCacheDir points.
ifeq ($(shell uname -s),Darwin)
CACHE := $(HOME)/Library/Caches/towline
else
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/towline
endif

# Directories are named after the pinned versions, so a new pin is a new build.
CONTROLLER_GEN := $(CACHE)/controller-gen-$(firstword $(shell cksum <tools/controller-gen/go.mod))/controller-gen
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
# golangci-lint's cached findings name files by absolute path, so checkouts cannot share them.
export GOLANGCI_LINT_CACHE ?= $(CACHE)/lint-$(firstword $(shell pwd | cksum))
GENERATED := charts/towline/generated

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: demo
demo: ## Start a local cluster and tailnet, with two users and a caller from the internet; as root, ARGS=-modelled does without real nodes
	@echo 'The first run builds its programs, which takes several minutes. Later runs take under one.'
	@go run ./lab/cmd/demo $(ARGS)

# Only one lab runs at a time, so the packages that start one go in turn, after the rest.
# They run a binary that they build, which the test cache does not see, so they are never cached.
LAB_PACKAGES := ./lab/sandbox ./lab/node/livetest ./lab ./test/demo ./test/faults ./test/e2e
# Real nodes need root. For any other user the suite is left out, with a notice.
NODES := $(if $(filter 0,$(shell id -u)),./test/nodes)
NO_NODES := $(if $(NODES),,@echo 'test/nodes did not run: real nodes need root' >&2)
# With RACE=1 these run with the race detector, and not a second time without it.
RACE_PACKAGES := ./internal/proxy/... ./internal/fleet/... ./internal/operator/... ./test/controllers
# The devices of one process race in wireguard-go, on a list that they add to and never read. The detector
# can only leave out whole packages, so it leaves out container/list, which must then not be inlined.
RACE_FLAGS := -race -gcflags='container/list=-race=false -l'
OTHER_PACKAGES = $(filter-out $(shell go list $(LAB_PACKAGES) ./test/nodes ./test/release $(if $(RACE),$(RACE_PACKAGES))),$(shell go list ./...))
# `make lint` runs go vet.
GO_TEST := go test -vet=off -timeout 40m

.PHONY: test
test: ## Run all tests but the slow ones; RACE=1 adds the race detector, which needs a C compiler
	@$(GO_TEST) $(OTHER_PACKAGES)
	$(if $(RACE),CGO_ENABLED=1 $(GO_TEST) $(RACE_FLAGS) $(RACE_PACKAGES))
	$(GO_TEST) -count 1 -p 1 -skip '_Slow$$' $(LAB_PACKAGES) $(NODES)
	$(NO_NODES)

.PHONY: test-slow
test-slow: ## Run the rest: tests whose names end in _Slow, the release, and healing with real waits
	$(GO_TEST) -count 1 -p 1 -run '_Slow$$' ./lab ./test/demo ./test/e2e $(NODES)
	$(GO_TEST) -count 1 ./test/release
	$(GO_TEST) -count 1 ./test/e2e -run TestEveryProxyHeals -wait-scale 1
	$(NO_NODES)

.PHONY: test-kernel
test-kernel: ## Run the end-to-end tests with every proxy on the kernel path
	go test -timeout 40m -count 1 ./test/e2e -datapath kernel

.PHONY: race
race: ## Run the tests that need no lab with the race detector, which needs a C compiler
	@CGO_ENABLED=1 go test $(RACE_FLAGS) -timeout 30m ./internal/... ./test/controllers

FUZZ := .
FUZZTIME := 10s

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZTIME; FUZZ=Report chooses targets by name
	tools/fuzz '$(FUZZTIME)' '$(FUZZ)'

SEEDS := 1-200
WORLDS := 4
CONTROL := tailscale
DATAPATH := userspace

.PHONY: soak
soak: ## Run the fault suite; SEEDS=17,40-60 chooses the seeds, WORLDS=2 how many clusters run them; also CONTROL=headscale, DATAPATH=kernel
	go test -timeout 0 -count 1 -v ./test/faults -run TestSeeds -seeds '$(SEEDS)' -worlds '$(WORLDS)' -control '$(CONTROL)' -datapath '$(DATAPATH)'

.PHONY: soak-planted
soak-planted: ## Show that the fault suite catches three bugs that are put in on purpose
	go test -timeout 30m -count 1 -v ./test/faults -run TestPlantedBugs -planted -patience 45s

.PHONY: bench
bench: ## Measure Towline against upstream; ARGS='-run https' chooses rows, ARGS=-help lists the flags
	go run ./test/bench $(ARGS)

.PHONY: conformance
conformance: ## Run the Gateway API's conformance suite; CONFORMANCE='-tests HTTPRouteWeight' passes flags
	go run ./test/conformance $(CONFORMANCE)

.PHONY: lint
lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	go vet ./...
	$(GOLANGCI_LINT) run ./...

.PHONY: image
image: ## Build the image into dist/image; PUSH=registry/name[:tag] also pushes it
	go run ./tools/release image $(if $(PUSH),-push '$(PUSH)') $(if $(PLATFORMS),-platforms '$(PLATFORMS)')

.PHONY: dist
dist: ## Build programs, chart, manifest, SBOMs and checksums into dist; IMAGE=registry/name is what they pull
	go run ./tools/release dist $(if $(IMAGE),-image '$(IMAGE)') $(if $(PLATFORMS),-platforms '$(PLATFORMS)')

.PHONY: generate
generate: $(CONTROLLER_GEN) ## Regenerate deep copies, CRDs, the operator's RBAC rules and docs/reference
	rm -f $(GENERATED)/crds/*.yaml
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=$(GENERATED)/crds
	$(CONTROLLER_GEN) rbac:roleName=operator paths=./internal/... output:rbac:dir=$(GENERATED)
	go run ./tools/reference

$(CONTROLLER_GEN):
	go build -C tools/controller-gen -o $@ sigs.k8s.io/controller-tools/cmd/controller-gen

$(GOLANGCI_LINT):
	tools/install-golangci-lint $(GOLANGCI_LINT_VERSION) $(patsubst %/bin/golangci-lint,%,$@)
