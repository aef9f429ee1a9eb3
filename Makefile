PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: bench test-cluster test-install test-keystone test-kubernetes test-mysql test-oldest
.PHONY: test-prometheus install run test lint samples api-ref

install: $(INSTALLED)

$(INSTALLED): setup.cfg pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q placement migrations
	touch $@

# ARGS goes to the command, as in `make run ARGS='--workers 4'` or `make test ARGS='-k token'`.
run: $(INSTALLED)
	$(BIN)/placement serve $(ARGS)

# Compiled first, since many tests start a process that would otherwise compile it all again.
# A test that hangs fails after three minutes, and shows its stack.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q placement
	$(BIN)/pytest --numprocesses auto --dist worksteal \
		-o faulthandler_timeout=180 -o faulthandler_exit_on_timeout=true $(ARGS)

samples: $(INSTALLED)
	$(BIN)/oslo-config-generator --namespace placement --wrap-width 90 \
		--output-file etc/placement.conf
	$(BIN)/oslopolicy-sample-generator --namespace placement --exclude-deprecated \
		--output-file etc/policy.yaml

# Keystone gets an environment of its own, since it pins libraries as it likes.
.venv-keystone/bin/keystone-manage:
	$(PYTHON) -m venv .venv-keystone
	.venv-keystone/bin/python -m pip install --quiet --disable-pip-version-check keystone gunicorn

test-keystone: $(INSTALLED) .venv-keystone/bin/keystone-manage
	$(BIN)/pytest tests/keystone/against_keystone.py $(ARGS)

# It starts database servers of its own. docs/development.md says which programs it needs.
test-cluster: $(INSTALLED)
	$(BIN)/pytest -s tests/cluster/on_galera.py tests/cluster/on_postgresql.py $(ARGS)

MYSQL_VERSION ?= 8.0
MYSQLD ?= .venv-mysql-$(MYSQL_VERSION)/bin/mysqld

.venv-mysql-%/bin/mysqld:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-mysql-$*" --channel conda-forge \
		mysql-server=$*

# The tests that depend on the engine, on a MySQL server that lasts for the run.
test-mysql: $(INSTALLED) $(MYSQLD)
	$(BIN)/python -m tests.cluster.with_mysql $(MYSQLD) \
		$(BIN)/pytest --numprocesses auto --dist worksteal -m engine $(ARGS)

.venv-kubernetes/bin/kube-scheduler:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-kubernetes" --channel conda-forge \
		kubernetes-server=1.34.3 etcd=3.4.16

test-kubernetes: $(INSTALLED) .venv-kubernetes/bin/kube-scheduler
	$(BIN)/pytest tests/cluster/on_kubernetes.py $(ARGS)

# It needs Debian's package prometheus, which has promtool too.
test-prometheus: $(INSTALLED)
	$(BIN)/pytest tests/server/on_prometheus.py $(ARGS)

test-install: $(INSTALLED)
	$(BIN)/pytest tests/installs.py $(ARGS)

# The tests, on the oldest release of each library that setup.cfg allows.
test-oldest: $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --output-file .venv-oldest/pins \
		--extra postgresql --extra mysql --extra keystone --extra kubernetes --extra openstack setup.cfg
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-oldest \
		--constraints .venv-oldest/pins --editable '.[dev]'
	.venv-oldest/bin/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# It first records the examples' answers from a real service, with curl, and last writes the
# client's types.
api-ref: $(INSTALLED)
	$(BIN)/python -m tests.support.reference.examples
	$(BIN)/python -m placement.api.reference api-ref
	$(BIN)/python -m tests.support.reference.shapes

# `make bench ARGS=--help` lists the suites and options.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)
