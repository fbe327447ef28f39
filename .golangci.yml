version: "2"

run:
  timeout: 40m
  build-tags: [realnode]

linters:
  default: none
  enable:
  - depguard
  - errcheck
  - errorlint
  - govet
  - ineffassign
  - misspell
  - revive
  - staticcheck
  - unconvert
  - unused
  settings:
    depguard:
      # Each rule lists all of plugins/internal that its packages may import. A $ leaves out the packages below one.
      rules:
        # These know no model of a cluster, and no decision.
        leaves:
          list-mode: lax
          files:
          - "**/plugins/internal/admission/*.go"
          - "**/plugins/internal/daemons/*.go"
          - "**/plugins/internal/devices/*.go"
          - "**/plugins/internal/hypothetical/*.go"
          - "**/plugins/internal/profile/*.go"
          - "**/plugins/internal/room/*.go"
          - "**/plugins/internal/upstream/*.go"
          - "!$test"
          deny: &the-rest [{pkg: github.com/mortise-autoscaler/mortise/plugins/internal, desc: see docs/architecture.md}]
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
        # The model of a cluster knows no decision.
        snapshot:
          list-mode: lax
          files: ["**/plugins/internal/snapshot/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/daemons
          - github.com/mortise-autoscaler/mortise/plugins/internal/devices
          - github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
        # These know only the model.
        demand:
          list-mode: lax
          files:
          - "**/plugins/internal/demand/*.go"
          - "**/plugins/internal/breaker/*.go"
          - "**/plugins/internal/writes/*.go"
          - "!$test"
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/devices
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
        # These know what wants room, and no plan.
        seats:
          list-mode: lax
          files: ["**/plugins/internal/seats/*.go", "**/plugins/internal/loading/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/devices
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
        # The planner knows policies, and no feature, seat, move or API server.
        planner:
          list-mode: lax
          files: ["**/plugins/internal/planner/**", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/daemons
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/devices
          - github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical
          - github.com/mortise-autoscaler/mortise/plugins/internal/planner
          - github.com/mortise-autoscaler/mortise/plugins/internal/profile
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
        # The two that decide return their writes as actions, and meet only in the engine.
        provisioning:
          list-mode: lax
          files: ["**/plugins/internal/provisioning/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/breaker
          - github.com/mortise-autoscaler/mortise/plugins/internal/daemons
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/planner
          - github.com/mortise-autoscaler/mortise/plugins/internal/profile
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
          - github.com/mortise-autoscaler/mortise/plugins/internal/seats
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
          - github.com/mortise-autoscaler/mortise/plugins/internal/writes
        disruption:
          list-mode: lax
          files: ["**/plugins/internal/disruption/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/daemons
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/devices
          - github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical
          - github.com/mortise-autoscaler/mortise/plugins/internal/planner
          - github.com/mortise-autoscaler/mortise/plugins/internal/profile
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
          - github.com/mortise-autoscaler/mortise/plugins/internal/seats
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
          - github.com/mortise-autoscaler/mortise/plugins/internal/successors
          - github.com/mortise-autoscaler/mortise/plugins/internal/writes
        # The cache builds snapshots from what it watches and what has been written, and knows no seat or plan.
        cache:
          list-mode: lax
          files: ["**/plugins/internal/cache/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/admission
          - github.com/mortise-autoscaler/mortise/plugins/internal/breaker
          - github.com/mortise-autoscaler/mortise/plugins/internal/daemons
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/devices
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
          - github.com/mortise-autoscaler/mortise/plugins/internal/upstream
          - github.com/mortise-autoscaler/mortise/plugins/internal/writes
        # Predicting the successor of a pod needs no plan either.
        successors:
          list-mode: lax
          files: ["**/plugins/internal/successors/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/admission
          - github.com/mortise-autoscaler/mortise/plugins/internal/cache
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
        # The scheduling cycle reads what the engine has published, and cannot wait for it.
        plugin:
          list-mode: lax
          files: ["**/plugins/internal/plugin/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/daemons
          - github.com/mortise-autoscaler/mortise/plugins/internal/devices
          - github.com/mortise-autoscaler/mortise/plugins/internal/profile
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
          - github.com/mortise-autoscaler/mortise/plugins/internal/seats
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
          - github.com/mortise-autoscaler/mortise/plugins/internal/upstream
        # Conditions and metrics follow from what is watched, and take part in no decision.
        status:
          list-mode: lax
          files: ["**/plugins/internal/status/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/cache
          - github.com/mortise-autoscaler/mortise/plugins/internal/seats
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
          - github.com/mortise-autoscaler/mortise/plugins/internal/writes
        # A feature fills in the hooks of the core, and knows neither the engine nor another feature.
        features:
          list-mode: lax
          files: ["**/plugins/internal/features/*/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/admission
          - github.com/mortise-autoscaler/mortise/plugins/internal/cache
          - github.com/mortise-autoscaler/mortise/plugins/internal/daemons
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/disruption
          - github.com/mortise-autoscaler/mortise/plugins/internal/loading
          - github.com/mortise-autoscaler/mortise/plugins/internal/plugin
          - github.com/mortise-autoscaler/mortise/plugins/internal/profile
          - github.com/mortise-autoscaler/mortise/plugins/internal/provisioning
          - github.com/mortise-autoscaler/mortise/plugins/internal/room
          - github.com/mortise-autoscaler/mortise/plugins/internal/seats
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
          - github.com/mortise-autoscaler/mortise/plugins/internal/writes
        # The engine knows the features only through their wiring.
        engine:
          list-mode: lax
          files: ["**/plugins/internal/engine/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/cache
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/disruption
          - github.com/mortise-autoscaler/mortise/plugins/internal/features$
          - github.com/mortise-autoscaler/mortise/plugins/internal/planner
          - github.com/mortise-autoscaler/mortise/plugins/internal/plugin
          - github.com/mortise-autoscaler/mortise/plugins/internal/profile
          - github.com/mortise-autoscaler/mortise/plugins/internal/provisioning
          - github.com/mortise-autoscaler/mortise/plugins/internal/seats
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
          - github.com/mortise-autoscaler/mortise/plugins/internal/upstream
          - github.com/mortise-autoscaler/mortise/plugins/internal/writes
        # Files give the same snapshot and decisions, without the engine.
        offline:
          list-mode: lax
          files: ["**/plugins/internal/offline/*.go", "!$test"]
          deny: *the-rest
          allow:
          - github.com/mortise-autoscaler/mortise/plugins/internal/admission
          - github.com/mortise-autoscaler/mortise/plugins/internal/daemons
          - github.com/mortise-autoscaler/mortise/plugins/internal/demand
          - github.com/mortise-autoscaler/mortise/plugins/internal/devices
          - github.com/mortise-autoscaler/mortise/plugins/internal/disruption
          - github.com/mortise-autoscaler/mortise/plugins/internal/features$
          - github.com/mortise-autoscaler/mortise/plugins/internal/loading
          - github.com/mortise-autoscaler/mortise/plugins/internal/planner
          - github.com/mortise-autoscaler/mortise/plugins/internal/seats
          - github.com/mortise-autoscaler/mortise/plugins/internal/snapshot
          - github.com/mortise-autoscaler/mortise/plugins/internal/successors
  exclusions:
    generated: strict
    presets:
    - std-error-handling

formatters:
  enable:
  - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
