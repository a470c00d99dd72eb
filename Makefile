LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)
NPM_TOOLS := dashboard/node_modules/.package-lock.json
# Benchmark peers, the library that drives the browser, AWS's SDKs and the examples' libraries stay out of users' dependency graphs.
MODULES := . $(patsubst %/go.mod,%,$(wildcard bench/go.mod dashboard/browsertest/go.mod examples/*/go.mod sqsapi/sdktest/go.mod))
# Most tests spend their time waiting, so more packages run at once than a small machine has cores.
GOTEST := go test -shuffle=on -timeout 25m -p 4
# The race detector makes tests that move much data several times slower, so make test uses it for the core only.
CORE_PACKAGES := . ./conformance ./dashboard ./driver ./drivers/memory ./internal/engine/... ./queueotel ./sqsapi
OTHER_PACKAGES = $(filter-out $(shell go list $(CORE_PACKAGES)),$(shell go list ./...))
# These repeat the conformance suite on further variants of a store, or fill disks and servers.
SLOW_RULES := ^TestConformance$$/^(pgmq.*|map|leveldb)$$|^TestConformance$$/^(unlogged|pgbouncer|buffered)$$/^(sizes|limits|model)$$
SLOW_TESTS := $(SLOW_RULES)|^Test(ConformanceOnCallersPool|GoDatastoreSuite|(MySQL|Postgres)Settings|Galera|IdleConsumersAreCheapOnAServer|BacklogThatFilledTheDiskCanBeRemoved)$$
SLOW_PACKAGES := ./drivers/datastore/... ./drivers/mysql ./drivers/postgres ./internal/testing/production ./internal/testing/settings
SQL_PACKAGES := ./drivers/postgres/... ./drivers/mysql/... ./drivers/jeus/... ./internal/testing/settings ./internal/testing/production

# each runs a command in the given modules, or else in all.
each = set -e; for module in $(or $(2),$(MODULES)); do (cd $$module && $(1)); done

.PHONY: help build servers test test-slow test-race test-all test-sqs-clients test-containers test-install lint torture bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Compile everything, and the command as bin/oneq
	$(call each,go build ./...)
	go build -o bin/oneq ./cmd/oneq

servers: ## Install the database servers and the browser that the tests start, if they are missing
	go run ./internal/testing/testserver/install

test: servers ## Run all but the slowest tests, on real servers
	$(GOTEST) -skip '$(SLOW_TESTS)' $(OTHER_PACKAGES)
	$(call each,$(GOTEST) ./...,$(filter-out .,$(MODULES)))
	$(GOTEST) -race $(CORE_PACKAGES)

test-slow: servers ## Run the tests that make test leaves out
	$(GOTEST) -run '$(SLOW_TESTS)' $(SLOW_PACKAGES)

test-race: servers ## Run the drivers' tests with the race detector
	$(GOTEST) -race -p 2 -skip '$(SLOW_TESTS)' ./drivers/... ./cmd/oneq ./internal/cli/... ./internal/store/...

SQS_CLIENTS := python3-boto3 python3-celery python3-pycurl awscli
test-sqs-clients: ## Drive the SQS API with boto3, Celery, the AWS CLI and sqs-consumer; needs Debian and npm
	dpkg -s $(SQS_CLIENTS) >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qq --yes --no-install-recommends $(SQS_CLIENTS); }
	cd sqsapi/sdktest/testdata && npm ci --ignore-scripts --no-audit --no-fund
	cd sqsapi/sdktest && go test -count=1 -tags clients -run '^TestClient' .

test-all: test test-slow test-race test-sqs-clients ## Run those four, the SQL drivers on PostgreSQL 18 and MySQL 8.4, and MongoDB on three nodes and two shards
	go run ./internal/testing/testserver/install -all
	ONEQ_TEST_POSTGRES_VERSION=18 ONEQ_TEST_MYSQL_VERSION=8.4 $(GOTEST) -count=1 $(SQL_PACKAGES)
	ONEQ_TEST_MONGODB_TOPOLOGY=three-nodes $(GOTEST) -count=1 ./drivers/mongodb
	ONEQ_TEST_MONGODB_TOPOLOGY=two-shards $(GOTEST) -count=1 -tags cluster ./drivers/mongodb

test-containers: ## Run make test with the shared servers in Docker containers
	go run ./internal/testing/testserver/container $(MAKE) test

test-install: ## Install the last commit outside the checkout, and build it for each system
	go test -tags install -count=1 -timeout 20m -run 'Install|Builds' ./internal/testing/release

lint: $(LINT) $(NPM_TOOLS) ## Run golangci-lint on all code, tests too, and check the dashboard's script and style sheet
	$(call each,$(LINT) run ./...)
	npm --prefix dashboard run lint

torture: servers ## Kill, cut and starve every durable driver, and check that nothing is lost
	go run ./internal/testing/torture $(ARGS)

bench: servers ## Measure oneq beside each store's own best queue
	cd bench && go run . $(ARGS)

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

$(NPM_TOOLS): dashboard/package-lock.json
	npm --prefix dashboard ci --no-audit --no-fund
