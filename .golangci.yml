version: "2"

linters:
  default: none
  enable:
    - bodyclose
    - depguard
    - errcheck
    - errorlint
    - forbidigo
    - govet
    - ineffassign
    - misspell
    - staticcheck
    - unconvert
    - unused
  settings:
    # The floor plan of docs/architecture.md: a package imports only from the rows below its own.
    depguard:
      rules:
        product:
          files: ["**/functions/**", "**/pkg/**", "!$test"]
          deny:
            - {pkg: startline.dev/startline/test, desc: not for product code}
            - {pkg: startline.dev/startline/hack, desc: not for product code}
            - {pkg: startline.dev/startline/cmd, desc: not for product code}
            - {pkg: k8s.io/client-go/kubernetes$, desc: not for product code}
        cli:
          files: ["**/pkg/cli/**", "!$test"]
          deny:
            - {pkg: startline.dev/startline/functions, desc: a higher row}
        runtime:
          files: ["**/pkg/runtime/**", "!$test"]
          deny:
            - {pkg: startline.dev/startline/functions, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/cli, desc: a higher row}
        github:
          files: ["**/pkg/github/**", "!$test"]
          deny:
            - {pkg: startline.dev/startline/functions, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/cli, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/runtime, desc: a higher row}
        kube:
          files: ["**/pkg/kube/**", "!$test"]
          deny:
            - {pkg: startline.dev/startline/functions, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/cli, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/runtime, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/github, desc: a higher row}
        core:
          files: ["**/pkg/core/**", "!$test"]
          deny:
            - {pkg: startline.dev/startline/functions, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/cli, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/runtime, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/github, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/kube, desc: a higher row}
            - {pkg: os, desc: decisions do no I/O}
            - {pkg: net/http, desc: decisions do no I/O}
            - {pkg: k8s.io/client-go, desc: decisions do no I/O}
        contract:
          files: ["**/pkg/apis/**", "**/pkg/events/**", "!$test"]
          deny:
            - {pkg: startline.dev/startline/functions, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/cli, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/runtime, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/github, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/kube, desc: a higher row}
            - {pkg: startline.dev/startline/pkg/core, desc: a higher row}
    forbidigo:
      forbid:
        - {pattern: '^time[.](Now|Since|Until|Sleep|After|NewTimer|NewTicker)$', msg: decisions are given the time}
  exclusions:
    rules:
      - {linters: [forbidigo], path-except: ^pkg/core/}
      - {linters: [forbidigo], path: '_test[.]go$'}

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
