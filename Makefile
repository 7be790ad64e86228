# Each target does all its own set-up. docs/development.md describes them.
PRESET ?= release
BUILD ?= build/$(PRESET)
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

export CMAKE_BUILD_PARALLEL_LEVEL = $(JOBS)
# The CUDA driver maps memory where AddressSanitizer would forbid it. Abseil's headers poison a hash table's slots, and
# its prebuilt library uses them again without saying so.
export ASAN_OPTIONS ?= protect_shadow_gap=0:allow_user_poisoning=0
export TSAN_OPTIONS ?= suppressions=$(CURDIR)/tools/tsan-suppressions
build = tools/env tools/build $(PRESET) $(BUILD)
# The test programs that have SIMD or CUDA instances.
packed_lists = $(foreach folder,codec gpu compute storage doctor,src/$(folder)/CMakeLists.txt)
PACKED ?= kiln gpu_fault_test promql_store_test shards_test $(shell sed -nE 's/^kiln_test.([a-z_]+).*/\1_test/p' $(packed_lists))

.NOTPARALLEL:
.PHONY: all demo test sanitize fuzz lint format dist install pack clean

all:
	@$(build) kiln
ifeq ($(PRESET),release)
	@install -D --compare $(BUILD)/bin/kiln build/kiln
endif

demo: all
	@exec build/kiln demo $(ARGS)

# Many tests mostly wait for a server, so more run at once than there are cores.
test: all
	@{ tools/peers minio duckdb opentelemetry-python kafka pulsar prometheus promtool alertmanager chromium || \
	  echo "Could not get every peer; the tests that need one will say so." >&2; } & \
	  $(build) tests; status=$$?; wait; exit $$status
	@tools/env ctest --test-dir $(BUILD) --parallel $$(($(JOBS) + 2)) --timeout 600 --output-on-failure --no-tests=error $(ARGS)

lint:
	@$(build)
	@tools/env tools/lint $(BUILD)

format:
	@tools/env tools/lint --format

sanitize:
	@$(MAKE) --no-print-directory test PRESET=asan
	@$(MAKE) --no-print-directory test PRESET=tsan

FUZZ_SECONDS ?= 600
fuzz:
	@tools/env tools/build fuzz build/fuzz kiln_fuzz
	@tools/env tools/fuzz build/fuzz $(FUZZ_SECONDS) $(ARGS)

dist: all
	@tools/env tools/dist build/kiln

# The shell sees no ~ inside quotes.
install: all
	@tools/env tools/bundle "$(DESTDIR)$(PREFIX:~/%=$(HOME)/%)" build/kiln
	@echo "Installed $(DESTDIR)$(PREFIX)/bin/kiln"

pack:
	@$(build) $(PACKED)
	@tools/env tools/pack $(addprefix $(BUILD)/bin/,$(PACKED))

clean:
	rm -rf build
