version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        # Commands print to a writer that keeps its first error for the exit status.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down the layers of docs/architecture.md.
    depguard:
      rules:
        ground:
          files: ["${base-path}/csr/**", "${base-path}/bar/**", "${base-path}/device/**", "!$test"]
          deny:
            - { pkg: "github.com/hfi/hfi/vfio", desc: the ground knows no back end }
            - { pkg: "github.com/hfi/hfi/host", desc: the ground knows no back end }
            - { pkg: "github.com/hfi/hfi/sim", desc: the ground knows no back end }
            - { pkg: "github.com/hfi/hfi/dump", desc: the ground knows no back end }
        below-the-driver:
          files:
            - "${base-path}/csr/**"
            - "${base-path}/bar/**"
            - "${base-path}/device/**"
            - "${base-path}/vfio/**"
            - "${base-path}/host/**"
            - "${base-path}/dump/**"
            - "${base-path}/sim/**"
            - "!${base-path}/sim/scenario/**"
            - "!$test"
          deny:
            - { pkg: "github.com/hfi/hfi/chip", desc: back ends share no code with the driver }
            - { pkg: "github.com/hfi/hfi/sendctxt", desc: back ends share no code with the driver }
            - { pkg: "github.com/hfi/hfi/rcvctxt", desc: back ends share no code with the driver }
            - { pkg: "github.com/hfi/hfi/ib", desc: back ends share no code with the driver }
            - { pkg: "github.com/hfi/hfi/holder", desc: imports point down }
            - { pkg: "github.com/hfi/hfi/diagnose", desc: imports point down }
            - { pkg: "github.com/hfi/hfi/linktest", desc: imports point down }
        driver:
          files: ["${base-path}/chip/**", "${base-path}/sendctxt/**", "${base-path}/rcvctxt/**", "${base-path}/ib/**", "!$test"]
          deny:
            - { pkg: "github.com/hfi/hfi/sim", desc: the driver cannot know that it has the model }
            - { pkg: "github.com/hfi/hfi/holder", desc: imports point down }
            - { pkg: "github.com/hfi/hfi/diagnose", desc: imports point down }
            - { pkg: "github.com/hfi/hfi/linktest", desc: imports point down }
        transport:
          files: ["${base-path}/ib/**", "!$test"]
          deny:
            - { pkg: "github.com/hfi/hfi/bar", desc: ib touches no hardware }
            - { pkg: "github.com/hfi/hfi/device", desc: ib touches no hardware }
            - { pkg: "github.com/hfi/hfi/chip", desc: ib touches no hardware }
        uses:
          files: ["${base-path}/diagnose/**", "${base-path}/linktest/**", "${base-path}/holder/**", "${base-path}/exporter/**", "${base-path}/capture/**", "!$test"]
          deny:
            - { pkg: "github.com/hfi/hfi/sim", desc: nothing above the driver knows that it has the model }
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  build-tags: [vm, tools]
  allow-serial-runners: true
