LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)
NPM_TOOLS := dashboard/node_modules/.package-lock.json
# Benchmark peers, the library that drives the browser, AWS's SDKs and the third-party example stay out of users' dependency graphs.
MODULES := . $(patsubst %/go.mod,%,$(wildcard bench/go.mod dashboard/browsertest/go.mod examples/*/go.mod sqsapi/sdktest/go.mod))
GOTEST := go test -race -shuffle=on -timeout 20m
# These tests move the most data, or repeat paths that other tests take. The race detector
# would make them several times slower, so they run without it.
BULK_TESTS := ^Test(MySQL|Postgres)Settings$$|^TestSQLiteSettings|^TestGalera$$|^TestIdleConsumersAreCheap|^TestA?BacklogThatFilledTheDisk|^TestFullStoreOpensAgainAndDrains$$|^TestConformance$$/^(unlogged|pgmq.*)$$
BULK_PACKAGES := ./drivers/postgres ./drivers/datastore/badger ./drivers/jeus/sqlite ./internal/testing/settings ./internal/testing/production
SQL_PACKAGES := ./drivers/postgres/... ./drivers/mysql/... ./drivers/jeus/... ./internal/testing/settings ./internal/testing/production

# each runs a command in every module.
each = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

.PHONY: help build servers test test-all test-sqs-clients test-containers test-install lint torture bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Compile everything, and the command as bin/oneq
	$(call each,go build ./...)
	go build -o bin/oneq ./cmd/oneq

servers: ## Install the database servers and the browser that the tests start, if they are missing
	go run ./internal/testing/testserver/install

test: servers ## Run every test, on real servers and most with the race detector
	$(call each,$(GOTEST) -skip '$(BULK_TESTS)' ./...)
	$(filter-out -race,$(GOTEST)) -run '$(BULK_TESTS)' $(BULK_PACKAGES)

test-all: test test-sqs-clients ## Also run test-sqs-clients, the SQL drivers on PostgreSQL 18 and MySQL 8.4, and MongoDB on three nodes and two shards
	go run ./internal/testing/testserver/install -all
	ONEQ_TEST_POSTGRES_VERSION=18 ONEQ_TEST_MYSQL_VERSION=8.4 $(GOTEST) -count=1 $(SQL_PACKAGES)
	ONEQ_TEST_MONGODB_TOPOLOGY=three-nodes $(GOTEST) -count=1 ./drivers/mongodb
	ONEQ_TEST_MONGODB_TOPOLOGY=two-shards $(GOTEST) -count=1 -tags cluster ./drivers/mongodb

SQS_CLIENTS := python3-boto3 python3-celery python3-pycurl awscli
test-sqs-clients: ## Drive the SQS API with boto3, Celery, the AWS CLI and sqs-consumer; needs Debian and npm
	dpkg -s $(SQS_CLIENTS) >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qq --yes --no-install-recommends $(SQS_CLIENTS); }
	cd sqsapi/sdktest/testdata && npm ci --ignore-scripts --no-audit --no-fund
	cd sqsapi/sdktest && go test -count=1 -tags clients -run '^TestClient' .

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
