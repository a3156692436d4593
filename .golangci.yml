version: "2"

run:
  build-tags: [ts_omit_cloud, ts_omit_captiveportal]
  allow-serial-runners: true

linters:
  default: none
  enable:
    - depguard
    - errcheck
    - errorlint
    - gocyclo
    - ineffassign
    - lll
    - nilerr
    - revive
    - staticcheck
    - unused

  settings:
    gocyclo:
      min-complexity: 20

    lll:
      line-length: 140

    depguard:
      rules:
        upstream:
          files: [$all]
          deny:
            - {pkg: tailscale.com/k8s-operator, desc: &replaced it is part of the operator that Towline replaces}
            - {pkg: tailscale.com/kube, desc: *replaced}
            - {pkg: tailscale.com/cmd, desc: *replaced}
            - {pkg: tailscale.com/ipn/store/kubestore, desc: *replaced}

        product:
          files: ["${base-path}/api/**", "${base-path}/cmd/**", "${base-path}/internal/**", "!$test"]
          deny:
            - {pkg: github.com/towline-k8s/towline/lab, desc: the lab is never linked into the product}

        contract:
          files: ["${base-path}/internal/tailnet/contracttest/**", "!$test"]
          deny:
            - {pkg: testing, desc: &probed "`towline probe` links the suite into the product"}
            - {pkg: github.com/towline-k8s/towline/test, desc: *probed}

        api:
          files: ["${base-path}/api/**", "!$test"]
          deny:
            - {pkg: github.com/towline-k8s/towline/internal, desc: the API types depend on nothing of ours}

        pure:
          files: ["${base-path}/internal/translate/**", "${base-path}/internal/render/**", "!$test"]
          list-mode: lax
          # Apply configurations are plain data.
          allow: [k8s.io/client-go/applyconfigurations]
          deny:
            - {pkg: k8s.io/client-go, desc: &pure "translate and render are pure: pass them what they need"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: *pure}
            - {pkg: github.com/towline-k8s/towline/internal/kube, desc: *pure}
            - {pkg: github.com/towline-k8s/towline/internal/fleet, desc: *pure}
            - {pkg: github.com/towline-k8s/towline/internal/tailnet/, desc: *pure}

        proxy:
          files: ["${base-path}/internal/proxy/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/towline-k8s/towline/internal/contract
            - github.com/towline-k8s/towline/internal/nameserver
            - github.com/towline-k8s/towline/internal/proxy
            - github.com/towline-k8s/towline/internal/wait
          deny:
            - {pkg: github.com/towline-k8s/towline/internal, desc: &shared "the proxy and the operator share only api, contract and wait"}

        operator:
          files:
            - ${base-path}/internal/ca/**
            - ${base-path}/internal/fleet/**
            - ${base-path}/internal/install/**
            - ${base-path}/internal/kube/**
            - ${base-path}/internal/operator/**
            - ${base-path}/internal/render/**
            - ${base-path}/internal/tailnet/**
            - ${base-path}/internal/translate/**
            - ${base-path}/internal/upstream/**
            - "!$test"
          deny:
            - {pkg: github.com/towline-k8s/towline/internal/proxy, desc: *shared}

        controllers:
          files: ["${base-path}/internal/**", "!${base-path}/internal/operator/**", "!$test"]
          deny:
            - {pkg: github.com/towline-k8s/towline/internal/operator, desc: only the operator runs controllers}

        insides:
          files: ["${base-path}/api/**", "${base-path}/cmd/**", "${base-path}/internal/**", "!**/proxy/tsinternal/**",
            # This file uses only their public codecs for headers and checksums.
            "!**/proxy/tcp/packet.go", "!$test"]
          deny:
            - {pkg: gvisor.dev/gvisor, desc: &insides every reach into the libraries belongs in proxy/tsinternal}
            - {pkg: github.com/tailscale/wireguard-go, desc: *insides}
            - {pkg: tailscale.com/ipn/ipnext, desc: *insides}
            - {pkg: tailscale.com/ipn/ipnlocal, desc: *insides}
            - {pkg: tailscale.com/net/tstun, desc: *insides}
            - {pkg: tailscale.com/tsd, desc: *insides}
            - {pkg: tailscale.com/tsnet, desc: *insides}
            - {pkg: tailscale.com/wgengine, desc: *insides}
            - {pkg: unsafe, desc: *insides}

        leaves:
          files: ["${base-path}/internal/contract/**", "${base-path}/internal/wait/**", "!$test"]
          list-mode: lax
          allow: [github.com/towline-k8s/towline/internal/contract]
          deny:
            - {pkg: github.com/towline-k8s/towline/internal, desc: "the proxy and the operator both import this package, so it must stay a leaf"}

  exclusions:
    # Errors from Close and from printing to a terminal leave nothing to do.
    presets: [std-error-handling]
    rules:
      # A marker cannot be wrapped.
      - {linters: [lll], source: '^\s*// \+kubebuilder:'}
      # Nor can a test's manifest, JSON or command in a raw string.
      - {linters: [lll], path: '_test\.go$', source: '`|^[^\t]|^\s*["{].*["}],?$'}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
