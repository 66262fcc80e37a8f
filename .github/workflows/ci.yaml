name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # tests/compat takes the releases from history.
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install BIND
        # Ubuntu's AppArmor profile keeps named out of the sandbox's folder.
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends bind9 bind9-dnsutils
          sudo apparmor_parser --remove /etc/apparmor.d/usr.sbin.named || true
      - run: make lint
      - run: make test
      - run: make test-slow
      - run: make test-oldest-kubernetes

  compat:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install BIND
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends bind9 bind9-dnsutils
          sudo apparmor_parser --remove /etc/apparmor.d/usr.sbin.named || true
      - run: make test-compat --keep-going

  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        node:
          - "" # The default in mk/cluster.mk.
          # These were built for kind 0.33.0.
          - kindest/node:v1.35.8@sha256:07b2536e30b803ed61d1677a79df6115f798ce64c80f9e22f6ed45afd09323c0
          - kindest/node:v1.36.4@sha256:099e049362a1526b2db71494e1947aae99bd16290d7c895f2b7ea312e3cbfaed
          - kindest/node:v1.37.0@sha256:a1ed56cfb0e7b93589bdf97c8cd566405a265939e3620fc4f5de89adff580ae5
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Choose the node, and the kind that it was built for
        if: matrix.node != ''
        env:
          NODE: ${{ matrix.node }}
        run: |
          GOBIN=$RUNNER_TEMP go install sigs.k8s.io/kind@v0.33.0
          printf 'KIND=%s\nKIND_NODE=%s\n' "$RUNNER_TEMP/kind" "$NODE" >>"$GITHUB_ENV"
      - run: make kind-up
      - run: make deploy
      - run: make e2e-cluster
      - run: make undeploy
      - if: failure()
        run: |
          for namespace in {backup,database,wormhole}-operator; do
            kubectl --context kind-finalizers --namespace "$namespace" logs --prefix --tail 100 \
              --selector app.kubernetes.io/component=operator
          done
      - if: always()
        run: make kind-down
