# Each target gets what it is missing first; see scripts/with-tools.

ROOT := $(shell cd "$$(dirname "$(MAKEFILE_LIST:%=%)")" && pwd)
RUN := cd "$(ROOT)" && scripts/with-tools

.PHONY: demo test test-slow bench soak fuzz dist

# Pass options like this: make demo ARGS="--listen 127.0.0.1:8000"
demo:
	@$(RUN) demo cargo run --locked -- demo $(ARGS)

test:
	@$(RUN) test scripts/lint
	@$(RUN) test scripts/with-services scripts/test

# Packages with one file over 4 GiB and with 70,000 files. Needs 15 GB of free disk.
test-slow:
	@$(RUN) test scripts/with-services cargo test --locked --features kafka --test engine -- --ignored

# Measures the release build beside its peers; see docs/performance.md. Name some works like this: make bench ARGS=retry
bench:
	@$(RUN) bench cargo build --locked --release --features kafka
	@$(RUN) bench sh -c 'node bench/main.ts "$${CARGO_TARGET_DIR:-target}/release/restante" $(ARGS)'

# Two servers under 200 random faults, for about 8 minutes. Repeat a run's faults like this: make soak ARGS="--seed 2"
soak:
	@$(RUN) soak cargo build --locked --release --features kafka
	@$(RUN) soak sh -c 'python3 -m soak "$${CARGO_TARGET_DIR:-target}/release/restante" $(ARGS)'

# Three minutes for each parser. Or name the seconds and some parsers like this: make fuzz ARGS="600 filter"
fuzz:
	@$(RUN) build scripts/fuzz $(ARGS)

# The release archive for this system.
dist:
	@$(RUN) build scripts/dist
